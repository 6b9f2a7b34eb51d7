"""Discoveries: updates that shortened the code of the same transitions unusually much."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from agog.checkpoint import Stateful
from agog.checkpoint.run_folder import DISCOVERIES
from agog.engine.hashing import StateHasher
from agog.steps import Steps

SAMPLE = 256  # transitions coded before and after each update
DEVIATIONS = 5.0
FLOOR = 0.1  # bits a step
TRAIL = 8  # updates
SETTLING = 4  # updates
NAMED = 8  # transitions in a discovery
MAX_KEPT = 1000  # the largest discoveries stay

# The bits of [time, env] steps under a lifelong model, or None if there is no such model.
Coder = Callable[[Steps], np.ndarray | None]


class Discoveries(Stateful):
    """Finds savings above a floor and five deviations above the trailing mean.

    A model that only memorises noise saves as much at each update, so that is never unusual.
    Nor does relearning count, after a change of cells or mask has made known things look new.

    Attributes:
        found: For each discovery, oldest first: `steps` (when), `bits` (saved on the update's
            transitions) and `transitions` (the step numbers of those that gained most).
    """

    saved = ("found", "trail", "hasher_sum", "settled")

    def __init__(self, bits: Coder, hasher: StateHasher | None = None) -> None:
        self.hasher, self.hasher_sum, self.settled = hasher, 0, 0
        self.bits: Coder | None = bits
        self.found: list[dict[str, Any]] = []
        self.trail: list[float] = []

    def saved_forms(self) -> dict[str, Any]:
        return {"found": DISCOVERIES, "trail": [float]}

    def measure(self, steps: Steps, total: int) -> Callable[[], dict[str, float]]:
        """Call before an update on a block that ends at step `total`; call the result after it."""
        if (bits := self.bits) is None:
            return dict
        cells = np.flatnonzero(steps.valid)
        ranks = np.arange(0, len(cells), len(cells) // SAMPLE | 1)
        sample = steps[np.divmod(cells[ranks, None], steps.valid.shape[1])]
        if (before := bits(sample)) is None:
            self.bits = None
            return dict

        def finish() -> dict[str, float]:
            saved = (before - bits(sample)).ravel()
            saving = float(saved.mean())
            if self._is_unusual(saving):
                best = np.argsort(-saved, kind="stable")[: min(NAMED, np.sum(saved > 0))]
                which = (total - len(cells) + ranks[best]).tolist()
                self._keep({"steps": total, "bits": saving * len(cells), "transitions": which})
            self.trail = [*self.trail, saving][-TRAIL:]
            return {"bits": float(before.mean()), "bits_saved": saving}

        return finish

    def _is_unusual(self, saving: float) -> bool:
        hasher = self.hasher
        hasher_sum = zlib.crc32(hasher.kept.tobytes() + hasher.fineness.tobytes()) if hasher else 0
        self.settled = self.settled + 1 if hasher_sum == self.hasher_sum else 0
        self.hasher_sum = hasher_sum
        if len(self.trail) < TRAIL or self.settled < SETTLING or saving <= FLOOR:
            return False
        return bool(saving > np.mean(self.trail) + DEVIATIONS * np.std(self.trail, ddof=1))

    def _keep(self, discovery: dict[str, Any]) -> None:
        self.found.append(discovery)
        if len(self.found) > MAX_KEPT:
            self.found.remove(min(self.found, key=lambda other: other["bits"]))
