"""The means of the numbers in an environment's `info`, for the log. No learner sees them."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import compress, islice
from typing import Any

import numpy as np

MAX_KEYS = 32  # that a run logs
MAX_READ = 128  # keys of one step
MAX_NAME = 100  # characters
LARGEST = 1e30  # TensorBoard keeps float32
NUMBERS = {bool, int, float, *(np.dtype(code).type for code in "?bBhHiIlLqQefd")}


class InfoMeans:
    """Passes over whatever is not a finite number: `info` may hold anything."""

    def __init__(self) -> None:
        self._values: dict[str, list[Any]] = {}

    def add(self, info: Mapping[str, Any], valid: np.ndarray) -> None:
        """Take in one step of every env. A filler's `info` is a reset's, and is left out."""
        kept, real = self._values, valid.tolist()
        for key in list(kept) if len(kept) == MAX_KEYS else islice(info, MAX_READ):
            with suppress(Exception):
                found = [v for v in compress(info[key], real) if type(v) in NUMBERS]
                if found and (key in kept or (len(kept) < MAX_KEYS and _is_name(key))):
                    kept.setdefault(key, []).extend(found)

    def take(self) -> dict[str, float]:
        """The means since the last call, each as `info/KEY`."""
        means = {}
        for key, values in self._values.items():
            try:
                numbers = np.array(values, float)
            except OverflowError:  # a whole number that no float can hold
                small = [v for v in values if type(v) is not int or abs(v) < LARGEST]
                numbers = np.array(small, float)
            if len(usable := numbers[np.abs(numbers) < LARGEST]):
                means[f"info/{key}"] = float(usable.mean())
            values.clear()
        return means


def _is_name(key: object) -> bool:
    return isinstance(key, str) and len(key) <= MAX_NAME and key.isprintable()
