"""Small worlds for the agents with models. Name one as `agog/Cue-v0`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SIDE = 32
PICTURE = spaces.Box(0, 255, (SIDE, SIDE), np.uint8)


class Puzzle(gym.Env):
    """A world of `length` steps. Subclasses say how it begins, looks and moves."""

    length: int

    def begin(self) -> None:
        raise NotImplementedError

    def view(self) -> Any:
        raise NotImplementedError

    def move(self, action: Any) -> float:
        raise NotImplementedError

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.age = 0
        self.begin()
        return self.view(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.age += 1
        reward = float(self.move(action))
        return self.view(), reward, False, self.age == self.length, {}


class Bandit(Puzzle):
    """Two arms pay with chances of 0.9 and 0.1. The better one is drawn for each episode."""

    observation_space, action_space, length = spaces.Discrete(1), spaces.Discrete(2), 100

    def begin(self) -> None:
        self.better = self.np_random.integers(2)

    def view(self) -> int:
        return 0

    def move(self, action: Any) -> float:
        return self.np_random.random() < (0.9 if action == self.better else 0.1)


class Cue(Puzzle):
    """Shows a cue, then blanks. Ten steps later a bell rings, and the action must match the cue."""

    observation_space, action_space, length = spaces.Discrete(4), spaces.Discrete(2), 11

    def __init__(self, opposite: bool = False) -> None:
        self.opposite = opposite

    def begin(self) -> None:
        self.cue = int(self.np_random.integers(2))

    def view(self) -> int:
        return {0: 2 + self.cue, self.length - 1: 1}.get(self.age, 0)

    def move(self, action: Any) -> float:
        return self.age == self.length and (action == self.cue) != self.opposite


class Static(Puzzle):
    """A walk along a line, with no reward. A screen shows noise that grows towards one end."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (3,)), spaces.Box(-1, 1, (1,))
    length = 64

    def begin(self) -> None:
        self.place = self.np_random.uniform(-1, 1)

    def view(self) -> np.ndarray:
        screen = max(self.place, 0) * self.np_random.normal(size=2)
        return np.array([self.place, *screen], np.float32)

    def move(self, action: Any) -> float:
        self.place = min(max(self.place + 0.4 * action[0], -1), 1)
        return 0


class Chase(Puzzle):
    """Steer a spot of light to the middle of a picture. `shuffled` scrambles the pixels' order."""

    observation_space, action_space, length = PICTURE, spaces.Box(-1, 1, (2,)), 10

    def __init__(self, shuffled: bool = False) -> None:
        pixels = np.arange(SIDE * SIDE)
        self.order = np.random.default_rng(0).permutation(pixels) if shuffled else pixels

    def begin(self) -> None:
        angle = self.np_random.uniform(0, 2 * np.pi)
        self.spot = 12 * np.array([np.cos(angle), np.sin(angle)])

    def view(self) -> np.ndarray:
        down, across = np.exp(-((np.arange(SIDE) - SIDE / 2 - self.spot[:, None]) ** 2) / 8)
        return (
            (255 * np.outer(down, across)).astype(np.uint8).ravel()[self.order].reshape(SIDE, SIDE)
        )

    def move(self, action: Any) -> float:
        before = np.hypot(*self.spot)
        self.spot = (self.spot + 2 * action).clip(-SIDE / 2, SIDE / 2)
        return (before - np.hypot(*self.spot)) / 12


class Drift(Puzzle):
    """A stripe drifts round a picture. Naming its direction pays, and one frame does not tell."""

    observation_space, action_space, length = PICTURE, spaces.Discrete(2), 15

    def begin(self) -> None:
        self.phase, self.direction = (
            self.np_random.uniform(0, 2 * np.pi),
            self.np_random.integers(2),
        )

    def view(self) -> np.ndarray:
        row = 127 * (1 + np.cos(2 * np.pi * np.arange(SIDE) / SIDE - self.phase))
        return np.tile(row.astype(np.uint8), (SIDE, 1))

    def move(self, action: Any) -> float:
        self.phase += 0.8 if self.direction else -0.8
        return (action == self.direction) / self.length


class Gallery(Puzzle):
    """A row of rooms. Of four doors one leads on, one stays and two lead back, differently in each.

    An observation is the room and a screen, which is blank except in the second room: a noisy TV.
    """

    ROOMS, CHANNELS = 24, 16
    observation_space, action_space = spaces.MultiDiscrete([ROOMS, CHANNELS]), spaces.Discrete(4)
    length = 64

    def __init__(self) -> None:
        self.doors = np.random.default_rng(0).permuted(
            np.tile([1, 0, -1, -1], (self.ROOMS, 1)), axis=1
        )

    def begin(self) -> None:
        self.room = 0

    def view(self) -> np.ndarray:
        return np.array([self.room, self.np_random.integers(self.CHANNELS) * (self.room == 1)])

    def move(self, action: Any) -> float:
        self.room = min(max(self.room + self.doors[self.room, action], 0), self.ROOMS - 1)
        return 0


for puzzle, threshold in {
    Bandit: 82,
    Cue: 1,
    Static: None,
    Chase: 0.7,
    Drift: 0.85,
    Gallery: None,
}.items():
    gym.register(f"agog/{puzzle.__name__}-v0", f"{__name__}:{puzzle.__name__}", threshold)
