"""The street-grid example: `agog.iq.streets:Streets-v0`, two policies, and a picture of routes."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from agog.iq.practical import Episode
from agog.util.plots import Chart, Series

BLOCKS = 4
EAST, NORTH = 0, 1
MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
MAX_DRAWN = 40


class Streets(gym.Env):
    """Cross a grid of four by four blocks, from corner to corner, in eight moves."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.MultiDiscrete([BLOCKS + 1] * 2)
        self.action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.corner = np.zeros(2, np.int64)
        return self.corner, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.corner = (self.corner + MOVES[action]).clip(0, BLOCKS)
        arrived = bool((self.corner == BLOCKS).all())
        return self.corner, float(arrived), arrived, False, {}


gym.register("Streets-v0", f"{__name__}:Streets", max_episode_steps=2 * BLOCKS)


def one_route(corner: np.ndarray) -> int:
    return EAST if corner[0] <= corner[1] else NORTH


class AnyRoute:
    """Takes each of the 70 shortest routes equally often."""

    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)

    def __call__(self, corner: np.ndarray) -> int:
        east, north = BLOCKS - corner
        return EAST if self.rng.random() * (east + north) < east else NORTH


def routes(name: str, episodes: Sequence[Episode]) -> Chart:
    """Successes in blue and failures in grey, each a little aside so that all can be seen."""
    env, shown, lines = Streets(), episodes[:MAX_DRAWN], []
    for (actions, success), aside in zip(shown, np.linspace(-0.15, 0.15, len(shown)), strict=True):
        x, y = np.array([env.reset()[0], *(env.step(action)[0] for (action,) in actions)]).T
        lines.append(Series("", x + aside, y - aside, colour=0 if success else 7))
    x, y = np.indices((BLOCKS + 1,) * 2).reshape(2, -1)
    return Chart(name, "east", "north", [*lines, Series("", x, y, kind="scatter", colour=1)])
