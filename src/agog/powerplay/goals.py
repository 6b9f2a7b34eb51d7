"""A PowerPlay domain (ours): reaching observations in a deterministic Gymnasium environment."""

import heapq
import math
from collections.abc import Collection, Iterator, Sequence
from hashlib import blake2b
from typing import Any

import gymnasium as gym
import numpy as np

from agog.checkpoint import expect
from agog.errors import AgogError
from agog.powerplay.domain import Clock, Domain, Parts
from agog.spaces import Layout

MAX_SPELT = 8  # a longer observation is named by its digest
TRIAL_STEPS = 50
NEW_PLACE_BITS = 0.01

Route = tuple[int, ...]


class Goals(Domain):
    """A task is an observation to reach from the start. The solver has a route to each place.

    An idea is a known route and a few more actions; recent routes cost the fewest bits. Work is
    counted in steps of the environment, which is always reset with the same seed.
    """

    patience = 3e5
    least_share = 32

    def __init__(self, env: gym.Env, seed: int = 0) -> None:
        super().__init__(seed)
        space = env.action_space
        if not isinstance(space, gym.spaces.Discrete):
            raise AgogError(f"reaching goals needs Discrete actions, not {space}")
        self.env, self.layout = env, Layout.of_observations(env.observation_space)
        self.actions = range(space.start, space.start + space.n)
        self._ends: dict[Route, str | None] = {}
        trial = np.random.default_rng(seed).choice(self.actions, TRIAL_STEPS).tolist()
        self.start = self._name(env.reset(seed=seed)[0])
        if len({tuple(self._places(trial, Clock())) for _ in range(3)}) > 1:
            raise AgogError("the environment is not deterministic, even with a fixed seed")

    def first_solver(self) -> Parts:
        return {self.start: []}

    def ideas(self, solver: Parts, tasks: Sequence[Any]) -> Iterator[tuple[float, Any]]:
        accepted = set(tasks)
        for bits, route in self._extensions(solver):
            if (end := self._ends.get(route, "")) is None:
                continue
            # What is known to lead nowhere new, and no faster, is not worth posing again.
            if end not in solver or (end in accepted and len(route) < len(solver[end])):
                yield bits, route

    def pose(self, solver: Parts, idea: Any, clock: Clock) -> Any:
        return self._end(idea, clock)

    def attempt(self, solver: Parts, task: Any, clock: Clock) -> float | None:
        if task not in solver:
            return None
        return len(solver[task]) if self._places(solver[task], clock)[-1] == task else None

    def improve(
        self, solver: Parts, task: Any, idea: Any, tasks: Sequence[Any], clock: Clock
    ) -> Parts | None:
        routes = [idea] if idea is not None else (route for _, route in self._extensions(solver))
        for route in routes:
            clock.spend(1)
            if self._end(route, clock) == task:
                return self._shortcuts(solver, route, clock)
        return None

    def uses(self, task: Any) -> Collection[str]:
        return (task,)

    def check(self, task: Any) -> Any:
        self.layout.split(task, (), "a goal")
        return self._name(task)

    def check_stored(self, solver: Parts, task: Any, change: Parts) -> None:
        expect(change, {str: [self.actions]}, "change")
        expect(task, frozenset(change), "task")

    def describe(self, solver: Parts, task: Any) -> str:
        return f"reach {task} by {' '.join(map(str, solver[task]))}"

    def _shortcuts(self, solver: Parts, route: Route, clock: Clock) -> Parts:
        """The places that a route reaches first or sooner, after it leaves the known routes."""
        change = {}
        while route and solver.get(place := self._end(route, clock)) != list(route):
            if place not in solver or len(route) < len(solver[place]):
                change[place] = list(route)
            route = route[:-1]
        return dict(reversed(change.items()))

    def _extensions(self, solver: Parts) -> Iterator[tuple[float, Route]]:
        """Known routes with actions added, the fewest bits first."""
        action_bits, seen = math.log2(2 * len(self.actions)), set(solver)
        queue = [
            (math.log2(rank) + action_bits, (*route, action))
            for rank, route in enumerate(reversed(list(solver.values())), 1)
            for action in self.actions
        ]
        while queue:
            bits, route = heapq.heappop(queue)
            yield bits, route
            end = self._ends.get(route, self.start)
            if end is not None and solver.get(end) != list(route):
                # New places are followed up breadth first. To go on from one that was met before
                # helps only if the state is partly hidden, so it is put off.
                bits += action_bits + math.log2(2 * len(seen)) if end in seen else NEW_PLACE_BITS
                seen.add(end)
                for action in self.actions:
                    heapq.heappush(queue, (bits, (*route, action)))

    def _end(self, route: Route, clock: Clock) -> Any:
        """Where a route leads, or None if the episode ends on the way."""
        if route not in self._ends:
            places = self._places(route, clock)
            self._ends[route] = places[-1] if len(places) > len(route) else None
        return self._ends[route]

    def _places(self, route: Sequence[int], clock: Clock) -> list[str]:
        """The start, and where each action leads until the episode ends."""
        clock.spend(len(route) + 1)
        places = [self._name(self.env.reset(seed=self.seed)[0])]
        for action in route:
            obs, _, terminated, truncated, _ = self.env.step(action)
            places.append(self._name(obs))
            if terminated or truncated:
                break
        return places

    def _name(self, obs: Any) -> str:
        arrays = zip(self.layout.arrays(obs, (), "obs"), self.layout.parts, strict=True)
        numbers = np.concatenate([array.astype(part.dtype).ravel() for array, part in arrays])
        if len(numbers) > MAX_SPELT:
            return blake2b(numbers.tobytes(), digest_size=8).hexdigest()
        return f"({', '.join(map(str, numbers))})"
