"""Small worlds that each probe one thing, registered under `agog/`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class DeepSea(gym.Env):
    """Osband's deep sea: sink one row a step, and only going right every time finds the treasure.

    Going right costs a little, and which action goes right is shuffled for each cell.
    """

    action_space = spaces.Discrete(2)

    def __init__(self, size: int = 30, layout_seed: int = 0) -> None:
        self.size = size
        self.observation_space = spaces.MultiBinary([size, size])
        self.rightward = np.random.default_rng(layout_seed).integers(2, size=(size, size))
        self.row = self.column = 0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.row = self.column = 0
        return self._view(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        right = action == self.rightward[self.row, self.column]
        self.row, self.column = self.row + 1, self.column + 1 if right else max(self.column - 1, 0)
        reward = (self.column == self.size) - right * 0.01 / self.size
        return self._view(), float(reward), self.row == self.size, False, {}

    def _view(self) -> np.ndarray:
        view = np.zeros((self.size, self.size), np.int8)
        if self.row < self.size:
            view[self.row, self.column] = 1
        return view


def pixel_door_key(**kwargs: Any) -> gym.Env:
    """MiniGrid's DoorKey-8x8, seen only as the agent's 56×56 colour view."""
    from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper

    return ImgObsWrapper(
        RGBImgPartialObsWrapper(gym.make("MiniGrid-DoorKey-8x8-v0", **kwargs).unwrapped)
    )


gym.register("agog/DeepSea-v0", f"{__name__}:DeepSea")
gym.register("agog/PixelDoorKey-v0", f"{__name__}:pixel_door_key")
