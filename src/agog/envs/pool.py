"""The back end for `envpool:ID`: envpool's own version of a task, stepped in C++ threads."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from agog.envs.batched import BatchedEnvs, BatchInfos
from agog.envs.facts import Facts, facts_of_pool
from agog.envs.faults import blamed
from agog.envs.masks import KEY, shows_mask
from agog.envs.noisy_env import MINIGRID_IDLE
from agog.errors import AgogError, MissingExtra, require, unknown
from agog.spaces import is_minigrid
from agog.transitions import batch_of_one, map_leaves

OURS = ("num_envs", "batch_size", "num_threads", "seed", "env_seed")
BOOKKEEPING = ("env_id", "players", "elapsed_step")


@dataclass(frozen=True)
class PoolId:
    """One of envpool's ids."""

    id: str

    def facts(self, options: Mapping[str, Any]) -> Facts:
        return facts_of_pool(self._spec(options))

    def make(self, num_envs: int, threads: int, seed: int, options: Mapping[str, Any]) -> Any:
        self._spec(options)
        return require("envpool", "envpool").make_gymnasium(
            self.id, num_envs=num_envs, num_threads=min(threads, num_envs), seed=seed, **options
        )

    def _spec(self, options: Mapping[str, Any]) -> Any:
        envpool = require("envpool", "envpool")
        for name in options.keys() & OURS:
            raise AgogError(f"agog sets {name} itself, from --set num_envs, --workers and --seed")
        try:
            spec = envpool.make_spec(self.id, **options)
        except ImportError as error:  # a family needs a library that is not there
            raise MissingExtra(f"cannot load envpool:{self.id}: {error}") from None
        except TypeError:
            spec = None
        if spec is None:
            known = envpool.make_spec(self.id).config._asdict()
            for name in options.keys() - {*known, "from_pixels", "render_mode"}:
                raise unknown("option", name, sorted(known.keys() - OURS))
            raise AgogError(f"a value has the wrong type in {dict(options)}")
        if (players := spec.config.max_num_players) > 1:
            raise AgogError(f"it is for {players} players, and agog plays envpool's tasks for one")
        return spec


class EnvPool(BatchedEnvs):
    """A pool as agog's vector environment. It is seeded once, here: envpool ignores later seeds.

    Args:
        keys: Says which parts to keep, given the pool's observation space.
    """

    def __init__(
        self,
        pool: Any,
        seed: int,
        keys: Callable[[gym.Space], Sequence[str] | None] = lambda _: None,
        noise: str | None = None,
    ) -> None:
        self.pool = pool
        with warnings.catch_warnings(action="ignore"):  # about the precision of its bounds
            seen, actions = _mended(pool.observation_space), _mended(pool.action_space)
        self.idle_action = MINIGRID_IDLE if is_minigrid(seen) else None
        super().__init__(seen, actions, pool.num_envs, keys(seen), noise)
        self.noise.rng = np.random.default_rng(seed)
        self._shows_mask = shows_mask(seen)
        # Left to work these out, envpool rebuilds its whole configuration at each step.
        self._addresses = dict.fromkeys(("env_id", "players.env_id"), pool.all_env_ids)
        self._dtype = pool.spec.action_array_spec["action"].dtype

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, Any]:
        obs, info = self.pool.reset()
        return self.show(obs, info["elapsed_step"] == 0), self._info(obs, info)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Any]:
        sent = self.executed(actions).astype(self._dtype, order="C")
        try:
            obs, reward, terminated, truncated, info = self._play(sent)
        except Exception as error:
            raise blamed("envpool failed in step", error) from error
        seen = self.show(obs, info["elapsed_step"] == 0)
        return seen, reward, terminated, truncated, self._info(obs, info)

    def close_extras(self, **_: Any) -> None:
        self.pool.close()

    def _play(self, actions: np.ndarray) -> tuple[Any, ...]:
        if self.pool.render_mode:  # some families draw from what their own `step` has kept
            return self.pool.step(actions)
        self.pool.send({"action": actions, **self._addresses})
        return self.pool.recv()

    def _info(self, obs: Any, info: dict[str, Any]) -> Mapping[str, list[Any]]:
        own = {key: values for key, values in info.items() if key not in BOOKKEEPING}
        if self._shows_mask or "legal_action_mask" in own:
            own[KEY] = obs[KEY] if self._shows_mask else own["legal_action_mask"]
        return self.told(BatchInfos(own, self.num_envs))


class PoolOfOne(gym.Env):
    """A pool as a single env, for those who film or replay. A new seed takes a new pool."""

    def __init__(self, found: PoolId, options: Mapping[str, Any]) -> None:
        self._make = lambda seed: EnvPool(found.make(1, 1, seed % 2**31, options), seed)
        self._envs, self.render_mode = self._make(0), options.get("render_mode")
        self.metadata = {"render_modes": ["rgb_array"]}
        self.observation_space = self._envs.single_observation_space
        self.action_space = self._envs.single_action_space

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        if seed is not None:
            self._envs.close()
            self._envs = self._make(seed)
        return self._only(*self._envs.reset())

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self._envs.step(batch_of_one(action))
        obs, info = self._only(obs, info)
        return obs, float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        return self._envs.pool.render()[0]

    def close(self) -> None:
        self._envs.close()

    def _only(self, obs: Any, info: Mapping[str, list[Any]]) -> tuple[Any, dict]:
        return map_leaves(lambda rows: rows[0], obs), {key: info[key][0] for key in info}


def _mended(space: Any) -> spaces.Space:
    """For no bounds, envpool gives the smallest positive float and the largest."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _mended(part) for key, part in space.items()})
    if not (isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)):
        return space
    limits = np.finfo(space.low.dtype)
    low = np.where(space.low == limits.tiny, -np.inf, space.low)
    high = np.where(space.high == limits.max, np.inf, space.high)
    return spaces.Box(low, high, space.shape, space.low.dtype.type)
