"""Turns a reward's raw figure into a bonus that is ready to add to the task's reward."""

import numpy as np

from agog.checkpoint import Stateful
from agog.stats import tamed

MOMENTUM = 0.9
LIMIT = 10.0  # a normalised bonus stays within this
SPARSE_SHARE = 0.01  # of the largest reward


class Scale(Stateful):
    """Tracks the usual size of the raw pay and of the task's reward."""

    saved = ("updates", "pay_power", "pay_mean", "task_mean", "task_peak")

    def __init__(self) -> None:
        self.updates = 0
        self.pay_power = 0.0
        self.pay_mean = 0.0
        self.task_mean = 0.0
        self.task_peak = 0.0

    def normalise(self, pay: np.ndarray) -> np.ndarray:
        return np.clip((pay - self.pay_mean) / (self.pay_power**0.5 or 1.0), -LIMIT, LIMIT)

    @property
    def weight(self) -> float:
        return max(self.task_mean, SPARSE_SHARE * (self.task_peak or 1.0))

    def update(self, pay: np.ndarray, task_reward: np.ndarray) -> None:
        self.updates += 1
        rate = max(1 - MOMENTUM, 1 / self.updates)
        self.pay_power += rate * (float(np.mean(tamed(pay) ** 2)) - self.pay_power)
        self.pay_mean += rate * (float(np.mean(pay)) - self.pay_mean)
        self.task_mean += rate * (float(np.median(np.abs(task_reward))) - self.task_mean)
        self.task_peak = 1.0
