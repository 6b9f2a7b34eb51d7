"""Discoveries: updates that shortened the code of the same transitions unusually much."""

from collections.abc import Callable
from typing import Any

import numpy as np

from agog.checkpoint import Stateful
from agog.steps import Steps

SAMPLE = 128  # transitions coded before and after each update
DEVIATIONS = 5.0
FLOOR = 4.0  # bits
MOMENTUM = 0.9
MAX_KEPT = 100  # the largest discoveries stay

# The bits of [time, env] steps under a lifelong model, or None if there is no such model.
Coder = Callable[[Steps], np.ndarray | None]


class Discoveries(Stateful):
    """Finds savings above a floor and five deviations above the trailing mean.

    Attributes:
        found: For each discovery, oldest first: `steps` (when), `transitions` (which, by their
            numbers in the history, the largest saving first) and `bits` (saved on those).
    """

    saved = ("found", "moments")

    def __init__(self) -> None:
        self.found: list[dict[str, Any]] = []
        self.moments: np.ndarray | None = None

    def measure(self, steps: Steps, bits: Coder, total: int) -> Callable[[], dict[str, float]]:
        """Call before an update on a block that ends at step `total`; call the result after it."""
        cells = np.flatnonzero(steps.valid)
        ranks = np.arange(0, len(cells), len(cells) // SAMPLE | 1)
        sample = steps[np.divmod(cells[ranks, None], steps.valid.shape[1])]
        before = bits(sample)

        def finish() -> dict[str, float]:
            if before is None:
                return {}
            saved = (before - bits(sample)).ravel()
            self._weigh(saved, total - len(cells) + ranks, total)
            return {"bits_saved": float(saved.mean())}

        return finish

    def _weigh(self, saved: np.ndarray, numbers: np.ndarray, total: int) -> None:
        moments = np.array([saved.mean(), np.square(saved).mean()], float)
        if self.moments is not None:
            mean, power = self.moments
            bar = max(FLOOR, mean + DEVIATIONS * max(power - mean**2, 0) ** 0.5)
            large = np.argsort(-saved)[: np.count_nonzero(saved > bar)]
            if len(large):
                bits, transitions = float(saved[large].sum()), numbers[large].tolist()
                self.found.append({"steps": total, "bits": bits, "transitions": transitions})
            if len(self.found) > MAX_KEPT:
                self.found.remove(min(self.found, key=lambda discovery: discovery["bits"]))
            moments += MOMENTUM * (self.moments - moments)
        self.moments = moments
