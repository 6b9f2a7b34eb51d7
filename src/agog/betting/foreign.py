"""A Gymnasium environment as the machine's world (ours).

SetDirection chooses the action, and MoveAgent takes it.
"""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from agog.betting.layout import MODULUS, VALUES
from agog.checkpoint import Stateful
from agog.errors import AgogError
from agog.spaces import Layout

SENSES = 7  # the input cells that hold the observation
REAL_SCALE = 100


class ForeignWorld(Stateful):
    """Steps one environment, and starts a new episode whenever one ends."""

    saved = ("steps", "episodes")

    def __init__(self, env: gym.Env) -> None:
        space = env.action_space
        if not isinstance(space, gym.spaces.Discrete) or space.n > VALUES:
            raise AgogError(f"the betting learner needs at most {VALUES} Discrete actions: {space}")
        self.env, self.layout = env, Layout.of_observations(env.observation_space)
        self.actions = [int(space.start + heading * space.n // VALUES) for heading in range(VALUES)]
        self.steps = self.episodes = 0
        # Each component has one cell. Those that share a cell are mixed with odd factors.
        component = np.arange(self.layout.shape.pooled().width)
        self.folding = np.zeros((len(component), SENSES), np.int64)
        factors = [pow(7919, row, MODULUS) for row in (component // SENSES).tolist()]
        self.folding[component, component % SENSES] = factors

    def reset(self, seed: int | None = None) -> np.ndarray:
        return self._inputs(self.env.reset(seed=seed)[0])

    def step(self, heading: int) -> tuple[np.ndarray, float]:
        """Returns the input cells and the reward."""
        obs, reward, terminated, truncated, _ = self.env.step(self.actions[heading])
        if not math.isfinite(reward):
            raise AgogError(f"the environment paid {reward} at its step {self.steps:,}")
        self.steps += 1
        self.episodes += bool(terminated or truncated)
        return self.reset() if terminated or truncated else self._inputs(obs), float(reward)

    def _inputs(self, obs: Any) -> np.ndarray:
        seen = self.layout.split(obs, ()).pooled()
        values = seen.categories
        if len(seen.reals):
            values = np.concatenate([values, np.rint(REAL_SCALE * seen.reals) % MODULUS])
        return values.astype(np.int64) @ self.folding % MODULUS
