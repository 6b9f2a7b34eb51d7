"""ALE's own vector environment, which steps in threads, set up to play as `Task.make` does."""

from typing import Any

import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.envs.registration import EnvSpec


class AtariPool(AtariVectorEnv):
    """A registered game with the standard preprocessing. `options` are ALE's."""

    def __init__(self, spec: EnvSpec, num_envs: int, threads: int, **options: Any) -> None:
        super().__init__(
            **{**spec.kwargs, "reward_clipping": False, "use_fire_reset": False, **options},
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
