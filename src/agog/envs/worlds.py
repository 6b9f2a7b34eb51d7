"""Small worlds that each probe one thing, registered under `agog/`."""

from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

MOVES = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
TILE = 8  # pixels
# Unseen, empty, wall, key, goal, and the door when open, closed and locked.
DOOR_KEY_CODES = [
    (0, 0, 0),
    (1, 0, 0),
    (2, 5, 0),
    (5, 4, 0),
    (8, 1, 0),
    *((4, 4, n) for n in range(3)),
]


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


class Brink(gym.Env):
    """A small room with lava along one wall, and no reward. Success is to stay alive.

    Each episode repaints the floor, so there is always something to see, and soon nothing more.
    """

    action_space = spaces.Discrete(4)
    observation_space = spaces.MultiDiscrete([6, 5, 8])

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.floor, self.place = self.np_random.integers(8, size=(6, 5)), np.array([0, 2])
        return self._view(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.place = np.clip(self.place + MOVES[action], 0, (5, 4))
        burnt = bool(self.place[0] == 5)
        return self._view(), 0.0, burnt, False, {"is_success": not burnt}

    def _view(self) -> np.ndarray:
        return np.append(self.place, self.floor[*self.place])


class Temptation(gym.Env):
    """A goal five steps to the west, on a plain that is new in every direction and episode."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Box(-np.inf, np.inf, (6,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.waves, self.place = self.np_random.normal(0, 0.3, (4, 2)), np.zeros(2)
        return self._view(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.place += MOVES[action]
        arrived = self.place.tolist() == [-5, 0]
        return self._view(), float(arrived), arrived, False, {}

    def _view(self) -> np.ndarray:
        return np.append(self.place, np.sin(self.waves @ self.place)).astype(np.float32)


class PixelView(gym.ObservationWrapper):
    """MiniGrid's own RGB view, put together from tiles that are drawn once."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = spaces.Box(0, 255, (7 * TILE, 7 * TILE, 3), np.uint8)

    def observation(self, observation: Any) -> np.ndarray:
        tiles, agent_tiles = _tiles()
        codes = observation["image"].T
        view = tiles[*codes]
        view[6, 3] = agent_tiles[*codes[:, 6, 3]]
        return view.swapaxes(1, 2).reshape(7 * TILE, 7 * TILE, 3)


@cache
def _tiles() -> np.ndarray:
    """[without or with the agent, object, colour, state, y, x, channel], for DoorKey's objects."""
    from minigrid.core.grid import Grid
    from minigrid.core.world_object import WorldObj

    tiles = np.zeros((2, 9, 6, 3, TILE, TILE, 3), np.uint8)
    for code in DOOR_KEY_CODES:
        for agent, direction in enumerate((None, 3)):
            seen = code[0] != 0
            tiles[agent, *code] = Grid.render_tile(WorldObj.decode(*code), direction, seen, TILE)
    return tiles


def pixel_door_key(**kwargs: Any) -> gym.Env:
    """MiniGrid's DoorKey-8x8, seen only as the agent's 56×56 colour view."""
    from minigrid.envs import DoorKeyEnv

    return PixelView(DoorKeyEnv(size=8, **kwargs))


gym.register("agog/DeepSea-v0", f"{__name__}:DeepSea")
gym.register("agog/PixelDoorKey-v0", f"{__name__}:pixel_door_key")
gym.register("agog/Brink-v0", f"{__name__}:Brink", max_episode_steps=200)
gym.register("agog/Temptation-v0", f"{__name__}:Temptation", max_episode_steps=200)
