"""PettingZoo's parallel envs as one vector environment, whose rows are their agents."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np

from agog.envs.batched import BatchedEnvs
from agog.envs.faults import EnvError, blaming, close_quietly
from agog.envs.masks import KEY, flattened, shows_mask
from agog.envs.returns import Rows, from_reset, from_step
from agog.envs.serial import Infos, each_action
from agog.errors import AgogError


def has_agents(env: Any) -> bool:
    """Whether this is one of PettingZoo's envs. Asking does not import it."""
    return any(base.__name__ in ("ParallelEnv", "AECEnv") for base in type(env).__mro__)


def as_parallel(env: Any) -> Any:
    if not hasattr(env, "agent_iter"):
        return env
    if not env.metadata.get("is_parallelizable"):
        raise AgogError(
            "its agents take turns (PettingZoo's AEC API), and agog needs them to act at once (the "
            "parallel API). Give one agent's side of the game as a gymnasium.Env"
        )
    return import_module("pettingzoo.utils.conversions").aec_to_parallel(env)


class AgentRows(BatchedEnvs):
    """A next-step vector environment with a row for each possible agent of each world.

    A row's episode is its agent's life. Before and after it, the row takes fillers.

    Args:
        make: Makes one world.
        count: Says how many rows are wanted, given the spaces. Whole worlds are made, at least one.
        keys: Says which parts to keep, given an agent's observation space.

    Attributes:
        idle_rows: Where the agent is absent, so that its next action is ignored.
    """

    def __init__(
        self,
        make: Callable[[], Any],
        count: Callable[[gym.Space, gym.Space], int],
        keys: Callable[[gym.Space], Sequence[str] | None],
        noise: str | None,
    ) -> None:
        self.worlds = [first := make()]
        try:
            observations, actions = _shared_spaces(first)
            self.agents, chosen = list(first.possible_agents), keys(observations)
            one = BatchedEnvs(observations, actions, 1, chosen, noise)
            wanted = count(one.single_observation_space, one.single_action_space)
            while (len(self.worlds) + 1) * len(self.agents) <= wanted:
                self.worlds.append(make())
            if len({id(world.unwrapped) for world in self.worlds}) < len(self.worlds):
                raise EnvError("it returns the same object each time")
        except BaseException:
            self.close()
            raise
        super().__init__(observations, actions, len(self.worlds) * len(self.agents), chosen, noise)
        self._rows, self._shows_mask = (
            Rows(self.choice.space, self.num_envs),
            shows_mask(observations),
        )
        self.idle_rows = np.ones(self.num_envs, bool)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, Any]:
        if seed is not None:
            self.noise.rng = np.random.default_rng([seed, 1])
        self._begin_step()
        for index in range(len(self.worlds)):
            self._reset_world(
                index, seed=None if seed is None else int(seed) + index, options=options
            )
        return self._shown(np.ones(self.num_envs, bool))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Any]:
        each, fillers = each_action(self.executed(actions)), self.idle_rows
        self._begin_step()
        for index in range(len(self.worlds)):
            if present := {agent: row for row, agent in self._seats(index) if not fillers[row]}:
                with blaming(f"env {index} failed in step"):
                    self._step_world(index, present, each)
            else:
                self._reset_world(index)
        obs, infos = self._shown(fillers)
        return obs, self._rewards, self._terminated, self._truncated, infos

    def close_extras(self, **_: Any) -> None:
        for index, world in enumerate(self.worlds):
            close_quietly(world, f"env {index}")

    def _begin_step(self) -> None:
        self._rewards, self.idle_rows = np.zeros(self.num_envs), np.ones(self.num_envs, bool)
        self._terminated, self._truncated = np.zeros((2, self.num_envs), bool)
        self._infos: list[Mapping] = [{}] * self.num_envs

    def _reset_world(self, index: int, **options: Any) -> None:
        with blaming(f"env {index} failed in reset"):
            obs, infos = from_reset(self.worlds[index].reset(**options))
            if not (living := self._living(index)):
                raise EnvError("it has no agents")
            for row, agent in self._seats(index):
                if agent in living:
                    self._put(row, agent, obs, infos.get(agent, {}), idle=False)

    def _step_world(self, index: int, present: dict[Any, int], actions: list[Any]) -> None:
        result = self.worlds[index].step({agent: actions[row] for agent, row in present.items()})
        if len(result) != 5 or not all(isinstance(part, Mapping) for part in result):
            raise EnvError("it must return five dicts, each with an entry for each agent")
        obs, rewards, terminations, truncations, infos = result
        living = self._living(index)
        for row, agent in self._seats(index):
            told = (
                rewards.get(agent, 0),
                terminations.get(agent, False),
                truncations.get(agent, False),
            )
            _, reward, terminated, truncated, info = from_step((obs, *told, infos.get(agent, {})))
            gone = terminated or truncated or agent not in living
            if agent in present:
                self._rewards[row], self._terminated[row] = reward, terminated
                self._truncated[row] = truncated or (gone and not terminated)
            if not gone or (agent in present and agent in obs):
                self._put(row, agent, obs, info, idle=gone)

    def _put(self, row: int, agent: Any, obs: Any, info: Mapping, idle: bool) -> None:
        if not (isinstance(obs, Mapping) and agent in obs):
            raise EnvError(f"it gave no observation for the agent {agent!r}")
        self._rows.put(row, self.choice.pick(obs[agent]))
        mask = obs[agent].get(KEY) if self._shows_mask else info.get(KEY)
        self._infos[row] = info if mask is None else {**info, KEY: flattened(mask)}
        self.idle_rows[row] = idle

    def _living(self, index: int) -> set[Any]:
        living = set(self.worlds[index].agents)
        if strangers := living.difference(self.agents):
            raise EnvError(f"its agent {strangers.pop()!r} is not among its possible_agents")
        return living

    def _seats(self, index: int) -> enumerate[Any]:
        return enumerate(self.agents, index * len(self.agents))

    def _shown(self, restarted: np.ndarray) -> tuple[Any, Any]:
        return self.noise.observe(self._rows.batch, restarted), self.told(Infos(self._infos))


def _shared_spaces(world: Any) -> tuple[gym.Space, gym.Space]:
    if not (agents := getattr(world, "possible_agents", None)):
        raise EnvError("it must list every agent that may appear in possible_agents")
    first = agents[0]
    for name in ("observation_space", "action_space"):
        space_of = getattr(world, name)
        for agent in agents:
            if space_of(agent) != space_of(first):
                raise EnvError(
                    f"its agents share one policy, but the {name} of {agent!r} is "
                    f"{space_of(agent)} and that of {first!r} is {space_of(first)}. Pad them to "
                    "one size"
                )
    return world.observation_space(first), world.action_space(first)
