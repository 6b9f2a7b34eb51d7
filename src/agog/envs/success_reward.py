"""`--sparse`: pays 1 at each step at which the env raises its success flag, and nothing else."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from agog.envs.returns import from_step
from agog.envs.serial import Infos
from agog.envs.success import NoRule, SuccessRule
from agog.recorder import idle_rows


class Flag:
    """Reads the flag under a `key` of `info`, or if that is True, under one of the usual keys."""

    def __init__(self, key: bool | str) -> None:
        self.rule = SuccessRule(f"info:{key}" if isinstance(key, str) else None)

    def paid(self, info: Mapping[str, Any], done: np.ndarray) -> np.ndarray:
        raised = self.rule.raised(info)
        # Some envs tell it only as an episode ends. A chosen key may show only on success.
        if self.rule.chosen is None and done.any():
            self.require(info)
        return np.zeros(len(done)) if raised is None else raised.astype(float)

    def require(self, info: Mapping[str, Any]) -> None:
        if self.rule.raised(info) is None and not self.rule.flag:
            held = ", ".join(map(str, [*info][:20])) or "nothing"
            raise NoRule(
                f"--sparse pays the env's success flag, but its info has no "
                f"{' or '.join(map(repr, self.rule.flags))}; it holds {held}. Name the flag with "
                "--success info:KEY, or leave out --sparse"
            )


class SuccessRewards(VectorWrapper):
    """For a next-step vector environment. Where `info` has `fixed_keys`, a reset shows them all."""

    def __init__(self, envs: VectorEnv, key: bool | str, fixed_keys: bool) -> None:
        super().__init__(envs)
        self._flag, self._fixed_keys = Flag(key), fixed_keys

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self, **options: Any) -> tuple[Any, Any]:
        obs, info = self.env.reset(**options)
        if self._fixed_keys:
            self._flag.require(info)
        self._fillers = idle_rows(self.env, np.zeros(self.num_envs, bool))
        return obs, info

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Any]:
        obs, _, terminated, truncated, info = self.env.step(actions)
        reward = self._flag.paid(info, done := terminated | truncated) * ~self._fillers
        self._fillers = idle_rows(self.env, done)
        return obs, reward, terminated, truncated, info


class SuccessReward(gym.Wrapper):
    """For one env."""

    def __init__(self, env: gym.Env, key: bool | str) -> None:
        super().__init__(env)
        self._flag = Flag(key)

    def step(self, action: Any) -> Any:
        obs, _, terminated, truncated, info = from_step(self.env.step(action))
        (reward,) = self._flag.paid(Infos([info]), np.array([terminated or truncated]))
        return obs, reward, terminated, truncated, info
