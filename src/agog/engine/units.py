"""A task's own unit of reward, which its first reward that is not zero reveals (ours)."""

from typing import Any

import numpy as np

from agog.checkpoint import Stateful

NOTHING = 1e-20  # a smaller reward counts as zero, or later ones would overflow float32


def usual_size(rewards: np.ndarray) -> float:
    """The median size of the rewards that are not zero; 0 if there are none."""
    sizes = np.abs(rewards)
    paid = sizes[sizes > NOTHING]
    return float(np.median(paid)) if len(paid) else 0.0


def first_sizes(rewards: np.ndarray) -> np.ndarray:
    """For [time, env] rewards, [time, 1]: 0 until a row pays, and from then on that row's size."""
    sizes = np.zeros((len(rewards), 1))
    for time in np.flatnonzero((np.abs(rewards) > NOTHING).any(1))[:1]:
        sizes[time:] = usual_size(rewards[time])
    return sizes


class RewardUnit(Stateful):
    """What an agent's rewards are divided by, so that no agent depends on the task's unit.

    Attributes:
        size: 0 until it is known. It never changes after that.
    """

    saved = ("size",)

    def __init__(self) -> None:
        self.size = 0.0

    def convert(self, rewards: Any) -> np.ndarray:
        """Task rewards in this unit. While it is unknown, any reward has size 1."""
        return rewards / (self.size or usual_size(rewards) or 1.0)
