"""The tables of 1990 and 1991: a model M of each pair's outcome, and how reliable M is."""

import numpy as np
from numba import njit

from agog.rewards.base import Context
from agog.rewards.classic.forms import TableReward, places
from agog.steps import Steps

# What is learned beside M. The middle four are the confidence module's; ERROR learns nothing.
CHANGES, RIGHT, RIGHT_EACH, TOTAL_ERROR, EACH_ERROR, ERROR = range(6)
KINDS = {
    "changes": CHANGES,
    "right": RIGHT,
    "right-each": RIGHT_EACH,
    "error": TOTAL_ERROR,
    "error-each": EACH_ERROR,
}
TOLERANCE = 0.25  # an output is right if its squared error is below this
CHANGE_RATE = 0.2

Tables = tuple[np.ndarray, np.ndarray, np.ndarray]


def new_tables(pairs: int, outputs: int, kind: int) -> Tables:
    """Each pair's visits, M's outputs, and what is learned beside them."""
    beside = outputs if kind in (CHANGES, RIGHT_EACH, EACH_ERROR) else 1
    return np.zeros(pairs), np.zeros((pairs, outputs), "f"), np.zeros((pairs, beside), "f")


@njit(inline="always")
def learn_outcome(
    visits: np.ndarray,
    model: np.ndarray,
    beside: np.ndarray,
    pair: int,
    outcome: np.ndarray,
    kind: int,
    signed: bool,
) -> float:
    """Train the tables on one outcome of a pair, and return its pay.

    A signed pay is positive where the confidence module comes to trust M more.
    """
    rate = 1 / (visits[pair] + 5)  # with a constant rate, noise would keep the tables moving
    visits[pair] += 1
    intrinsic, total, right = 0.0, 0.0, True
    for output in range(len(outcome)):
        error = outcome[output] - model[pair, output]
        model[pair, output] += rate * error
        total += error**2
        right &= error**2 < TOLERANCE
        if kind == CHANGES:
            beside[pair, output] += CHANGE_RATE * (rate * error - beside[pair, output])
            intrinsic += abs(beside[pair, output])
        elif kind in (RIGHT_EACH, EACH_ERROR):
            target = error**2 if kind == EACH_ERROR else 1.0 * (error**2 < TOLERANCE)
            change = rate * (target - beside[pair, output])
            beside[pair, output] += change
            intrinsic += change if signed else abs(change)
    if kind in (RIGHT, TOTAL_ERROR):
        change = rate * ((total if kind == TOTAL_ERROR else 1.0 * right) - beside[pair, 0])
        beside[pair, 0] += change
        intrinsic = change if signed else abs(change)
    if kind == ERROR:
        return total
    return -intrinsic if signed and kind in (TOTAL_ERROR, EACH_ERROR) else intrinsic


class ReliabilityTable(TableReward):
    """M's outputs are the next observation, one-hot."""

    saved = ("tables",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.kind, self.signed = self.measure()
        self.offsets = context.observations.offsets
        self.tables = new_tables(self.numbering.pairs, self.offsets[-1], self.kind)

    def measure(self) -> tuple[int, bool]:
        """Return what is learned beside M, and whether its changes keep their sign."""
        raise NotImplementedError

    def rehearse(self, steps: Steps, together: bool) -> np.ndarray:
        copied, pairs = places(self.numbering.pair(steps)[steps.valid], together)
        visits, model, beside = (table[copied] for table in self.tables)
        return self._learn((visits, model, beside), pairs, steps)

    def remember(self, steps: Steps) -> None:
        self._learn(self.tables, self.numbering.pair(steps)[steps.valid], steps)

    def _learn(self, tables: Tables, pairs: np.ndarray, steps: Steps) -> np.ndarray:
        hot = steps.next_obs.categories[steps.valid] + self.offsets[:-1]
        return _learn_all(*tables, pairs, hot, self.kind, self.signed)


@njit(cache=True, nogil=True, fastmath=True)
def _learn_all(
    visits: np.ndarray,
    model: np.ndarray,
    beside: np.ndarray,
    pairs: np.ndarray,
    hot: np.ndarray,
    kind: int,
    signed: bool,
) -> np.ndarray:
    intrinsic, outcome = np.empty(len(pairs)), np.zeros(model.shape[1], np.float32)
    for at in range(len(pairs)):
        for output in hot[at]:
            outcome[output] = 1
        intrinsic[at] = learn_outcome(visits, model, beside, pairs[at], outcome, kind, signed)
        for output in hot[at]:
            outcome[output] = 0
    return intrinsic
