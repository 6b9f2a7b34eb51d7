"""Atari games with the standard preprocessing: one at a time, or in ALE's own threads."""

from inspect import signature
from typing import Any

import gymnasium as gym
import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.envs.registration import EnvSpec

from agog.errors import require

HOLD = 4  # frames for each action


def make_game(spec: EnvSpec, options: dict[str, Any]) -> gym.Env:
    """Make the reference that the pool is checked against. Its time limit counts agent steps."""
    require("cv2", "atari")
    options = {**spec.kwargs, **options}
    limit = options.get("max_episode_steps") or spec.max_episode_steps
    skip = options.get("frameskip", HOLD)
    fixed = isinstance(skip, int) and skip > 0  # only the emulator can draw it from a range
    unlimited: dict[str, Any] = {"max_episode_steps": -1, "frameskip": 1 if fixed else skip}
    env: Any = gym.make(spec, **options | unlimited)
    can_wait = not options.get("continuous") and env.unwrapped.get_action_meanings()[0] == "NOOP"
    env = gym.wrappers.AtariPreprocessing(env, 30 * can_wait, _held(skip) if fixed else 1)
    env = gym.wrappers.FrameStackObservation(env, 4)
    return env if limit in (None, -1) else gym.wrappers.TimeLimit(env, limit)


def fits_pool(spec: EnvSpec) -> bool:
    plain = spec.kwargs.keys() <= signature(AtariVectorEnv).parameters.keys()
    return plain and isinstance(spec.kwargs.get("frameskip"), int) and not spec.max_episode_steps


def _held(frameskip: int) -> int:
    """By custom a skip of 1, as in the NoFrameskip ids, leaves skipping to the preprocessing."""
    return HOLD if frameskip == 1 else frameskip


class AtariPool(AtariVectorEnv):
    """A registered game with the standard preprocessing. `options` are ALE's."""

    def __init__(self, spec: EnvSpec, num_envs: int, threads: int, **options: Any) -> None:
        standard = {"reward_clipping": False, "use_fire_reset": False}
        super().__init__(
            **{**spec.kwargs, "frameskip": _held(spec.kwargs["frameskip"]), **standard, **options},
            num_envs=num_envs,
            num_threads=min(threads, num_envs),
        )

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = super().reset(**options)
        self._firsts = obs[:, -1].copy()
        self._blanks = np.full(self.num_envs, obs.shape[1] - 1)
        self._ended = np.zeros(self.num_envs, bool)
        return self._padded(obs), _lists(info)

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:
        obs, reward, terminated, truncated, info = super().step(actions)
        self._firsts[self._ended] = obs[self._ended, -1]
        self._blanks = np.where(self._ended, obs.shape[1] - 1, self._blanks - 1)
        self._ended = terminated | truncated
        return self._padded(obs), reward.astype(float), terminated, truncated, _lists(info)

    def close_extras(self, **_: Any) -> None:
        vars(self).pop("ale", None)  # this ends its threads

    def _padded(self, obs: np.ndarray) -> np.ndarray:
        """ALE fills a young episode's stack with black, and Gymnasium with its first frame."""
        for env in np.flatnonzero(self._blanks > 0):
            obs[env, : self._blanks[env]] = self._firsts[env]
        return obs


def _lists(info: dict[str, np.ndarray]) -> dict[str, list]:
    return {key: values.tolist() for key, values in info.items()}
