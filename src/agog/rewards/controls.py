"""The two rewards that every other one has to beat."""

from typing import Any

import numpy as np

from agog.rewards.base import Reward
from agog.steps import Steps


class Nothing(Reward):
    """No bonus."""

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        return np.zeros(steps.valid.shape)


class FirstVisit(Reward):
    """A flat fee for each observation that this episode has not seen."""

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        return (steps.visits == 0).astype(float)

    def score_replayed(self, steps: Steps) -> np.ndarray:
        return np.zeros(steps.valid.shape)
