"""One environment with noise."""

from typing import Any

import gymnasium as gym
import numpy as np

from agog.envs.masks import KEY, flattened
from agog.envs.noise import make_noise
from agog.transitions import batch_of_one, map_leaves

MINIGRID_IDLE = 6  # the action "done", which does nothing


class NoisyEnv(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds a kind of noise to an environment.

    A Discrete `remote` action leaves the world as it is. It takes a step of the time limit, and
    costs what the step before did, so it is no way out of a running cost.
    """

    def __init__(self, env: gym.Env, kind: str) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, kind=kind)
        super().__init__(env)
        self.noise = make_noise(kind, env.observation_space, env.action_space, 1)
        self.observation_space = self.noise.observation_space
        self.action_space = self.noise.action_space
        minigrid = any(base.__name__ == "MiniGridEnv" for base in type(env.unwrapped).__mro__)
        self._can_idle = minigrid and env.action_space == gym.spaces.Discrete(MINIGRID_IDLE + 1)
        self._limit = (env.spec and env.spec.max_episode_steps) or np.inf
        self._obs: Any = None
        self._mask: Any = None
        self._age, self._cost = 0, 0.0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        if seed is not None:
            self.noise.rng = np.random.default_rng([seed, 1])
        self._obs, info = self.env.reset(seed=seed, options=options)
        self._age = 0
        return self._noisy(), self._masked(info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        action = map_leaves(_only_row, self.noise.act(batch_of_one(action)))
        reward: Any = self._cost
        info: dict = {} if self._mask is None else {KEY: self._mask}
        terminated = truncated = False
        if self._can_idle or not self.noise.idle[0]:
            action = MINIGRID_IDLE if self.noise.idle[0] else action
            self._obs, reward, terminated, truncated, info = self.env.step(action)
        self._age += 1
        self._cost = 0.0 if terminated else min(float(reward), 0.0)
        truncated = truncated or self._age >= self._limit
        return self._noisy(), reward, terminated, truncated, self._masked(info)

    def _masked(self, info: dict) -> dict:
        self._mask = info.get(KEY)
        if self._mask is None:
            return info
        return {**info, KEY: self.noise.allow(0, flattened(self._mask))}

    def _noisy(self) -> Any:
        batch = self.noise.observe(batch_of_one(self._obs), np.array([not self._age]))
        return map_leaves(_only_row, batch)


def _only_row(values: np.ndarray) -> Any:
    return values[0].item() if values.dtype.kind == "U" else values[0].copy()
