"""Running statistics that an outlier cannot wreck."""

from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import Array, Stateful

CLIP = 5.0  # standardised values stay within this many deviations
MAX_ROWS = 1024  # of a batch, enough to estimate two moments


def subsampled(values: np.ndarray, width: int = 1) -> np.ndarray:
    """Take enough rows of this width for statistics, at an odd stride so as to meet every env."""
    return values[:: len(values) // (MAX_ROWS if width <= 128 else MAX_ROWS // 4) | 1]


def winsorized(values: np.ndarray) -> np.ndarray:
    """Clip each column of [rows, ...] to the range of its central 99%, widened tenfold."""
    rows = len(values)
    if rows < 8:
        return values
    tail = 1 + rows // 200
    ordered = np.sort(values, axis=0)
    low, high = ordered[tail], ordered[-1 - tail]
    return np.clip(values, low - 5 * (high - low), high + 5 * (high - low))


def ramp(value: Any, low: float, high: float) -> Any:
    """0 up to `low`, 1 from `high` on, and linear between; of a number or an array."""
    share = (value - low) / (high - low)
    return share.clip(0, 1) if isinstance(share, np.ndarray) else min(max(share, 0), 1)


class RunningMoments(Stateful):
    """The mean and deviation of each component over all the data so far, in float64."""

    saved = ("count", "mean", "variance", "deviation")

    def __init__(self, size: int) -> None:
        self.count = 0
        self.mean = np.zeros(size)
        self.variance = np.zeros(size)
        self.deviation = np.ones(size)

    def saved_forms(self) -> dict[str, Any]:
        numbers = Array(np.float64, len(self.mean), low=-np.inf, high=np.inf)
        return dict.fromkeys(("mean", "variance", "deviation"), numbers)

    def update(self, values: np.ndarray) -> None:
        """Take in a batch, [rows, size]."""
        if not values.size:
            return
        rows = len(values)
        values = winsorized(subsampled(values, len(self.mean))).astype(np.float64, copy=False)
        self.count += rows
        share = rows / self.count
        shift = values.mean(0) - self.mean
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * values.var(0)
        self.mean = self.mean + share * shift
        self.deviation = np.maximum(np.sqrt(self.variance), 1e-8 + 1e-12 * np.abs(self.mean))

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """Return [rows, size] values as clipped float32 deviations from the mean."""
        return _standardise(values, self.mean, self.deviation)


@njit(cache=True, nogil=True, error_model="numpy")
def _standardise(values: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    out = np.empty(values.shape, np.float32)
    for row in range(len(values)):
        for column in range(len(mean)):
            score = (values[row, column] - mean[column]) / deviation[column]
            # Scores are binned into indices, so none may be NaN.
            out[row, column] = min(max(score, -CLIP), CLIP) if score == score else 0
    return out
