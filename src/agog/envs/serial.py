"""The reference back end: Gymnasium's envs, stepped in turn, and trusted in nothing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from agog.envs.faults import RAISED, EnvError, blamed, close_quietly
from agog.envs.returns import Rows, from_reset, from_step


class Infos(Mapping[str, list[Any]]):
    """For each key that any env gave, a list of every env's value or None. Read only on demand."""

    def __init__(self, infos: list[Mapping]) -> None:
        self._infos = infos

    def __contains__(self, key: object) -> bool:
        return any(key in info for info in self._infos)

    def __getitem__(self, key: str) -> list[Any]:
        if key not in self:
            raise KeyError(key)
        return [info.get(key) for info in self._infos]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(key for info in self._infos for key in info))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def rows(self) -> Sequence[Mapping]:
        """Each env's own `info`."""
        return self._infos


class SerialEnvs(VectorEnv):
    """A next-step vector environment. Whatever an env does wrong is raised as an `EnvError`.

    Each call overwrites the observations that the last one returned.

    Args:
        make: Makes one env.
        count: Says how many to make, given the first.
        start: The number of the first, where these are a share of more.
    """

    autoreset_mode = AutoresetMode.NEXT_STEP

    def __init__(
        self, make: Callable[[], gym.Env], count: Callable[[gym.Env], int], start: int = 0
    ) -> None:
        self.envs: list[gym.Env] = []
        self.start = start
        try:
            if start:
                self._add(make)
            else:  # a failure of the very first is the env's own, and not for want of copies
                self.envs.append(make())
            first = self.envs[0]
            self.single_observation_space = first.observation_space
            self.single_action_space = first.action_space
            self.num_envs = count(first)
            while len(self.envs) < self.num_envs:
                self._add(make)
            self._rows = Rows(first.observation_space, self.num_envs)
        except BaseException:
            self.close()
            raise
        self._ended = [False] * self.num_envs

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, Any]:
        infos = []
        for index, env in enumerate(self.envs, self.start):
            try:
                own_seed = None if seed is None else int(seed) + index
                obs, info = from_reset(env.reset(seed=own_seed, options=options))
                self._rows.put(index - self.start, obs)
            except RAISED as error:
                raise blamed(f"env {index} failed in reset", error) from error
            infos.append(info)
        self._ended = [False] * self.num_envs
        return self._rows.batch, Infos(infos)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Any]:
        rewards = np.zeros(self.num_envs)
        terminations, truncations = np.zeros((2, self.num_envs), bool)
        infos, ended, put = [], self._ended, self._rows.put
        for index, (env, action) in enumerate(zip(self.envs, each_action(actions), strict=True)):
            restarts = ended[index]
            try:
                if restarts:
                    obs, info = from_reset(env.reset())
                    ended[index] = False
                else:
                    obs, rewards[index], terminated, truncated, info = from_step(env.step(action))
                    if terminated or truncated:
                        terminations[index], truncations[index] = terminated, truncated
                        ended[index] = True
                put(index, obs)  # at once: the next env may write to the same array
            except RAISED as error:
                call = "reset" if restarts else "step"
                raise blamed(f"env {self.start + index} failed in {call}", error) from error
            infos.append(info)
        return self._rows.batch, rewards, terminations, truncations, Infos(infos)

    def close_extras(self, **_: Any) -> None:
        for index, env in enumerate(self.envs, self.start):
            close_quietly(env, f"env {index}")

    def _add(self, make: Callable[[], gym.Env]) -> None:
        made = self.start + len(self.envs)
        try:
            self.envs.append(env := make())
            if len(self.envs) > 1 and env.unwrapped is self.envs[0].unwrapped:
                raise EnvError(f"it is the same object as env {self.start}")
            check_alike(env, self.envs[0])
        except RAISED as error:
            advice = f"If no more than {made} can be open at once, use --set num_envs={made}"
            # `Task.make` has already put the env's exception into words.
            cause = error.__cause__ if isinstance(error, EnvError) else None
            raise blamed(f"env {made} failed in make", cause or error, advice) from error


def each_action(actions: Any) -> list[Any]:
    """Each env's action, copied, since an env may change it in place."""
    if isinstance(actions, dict):
        return [
            dict(zip(actions, row, strict=True)) for row in each_action(tuple(actions.values()))
        ]
    if isinstance(actions, tuple):
        return list(zip(*map(each_action, actions), strict=True))
    return list(np.array(actions))


def check_alike(env: Any, first: Any) -> None:
    for name in ("observation_space", "action_space"):
        if (own := getattr(env, name)) != getattr(first, name):
            raise EnvError(f"its {name} is {own}, but env 0's is {getattr(first, name)}")
