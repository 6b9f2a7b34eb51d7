"""wonder's slow model: how often each observation was seen, and each action had each outcome."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import Stateful

SLOTS = 2**19  # when two entries want one place, the rarer is forgotten
COUNT, SINCE = range(2)

Hashes = tuple[np.ndarray, np.ndarray, np.ndarray]  # from StateHasher.transition_keys


class LifelongCounts(Stateful):
    """A hashed count model of transitions.

    An outcome's probability is its share of the tries since it was first seen, so the model
    follows a world that changes.

    Attributes:
        news: Set this to a list, to be told in it of all that is learned.
    """

    def __init__(self) -> None:
        self.keys = np.zeros(SLOTS, np.uint64)
        self.values = np.zeros((SLOTS, 2), np.int64)
        self.news: list[tuple[Hashes, np.ndarray]] | None = None

    def look_up(self, hashes: Hashes) -> tuple[np.ndarray, np.ndarray]:
        """Return how often each end was seen, and each outcome's probability, [time, env]."""
        return _look_up(self.keys, self.values, *hashes)

    def learn(self, hashes: Hashes, valid: np.ndarray) -> None:
        _count(self.keys, self.values, *hashes, valid)
        if self.news is not None:
            self.news.append((hashes, valid))

    def state(self) -> dict[str, Any]:
        (slots,) = self.keys.nonzero()
        return {"slots": slots, "keys": self.keys[slots], "values": self.values[slots]}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.keys[:] = self.values[:] = 0
        self.keys[state["slots"]], self.values[state["slots"]] = state["keys"], state["values"]


@njit(inline="always")
def _slot(keys: np.ndarray, values: np.ndarray, key: Any) -> np.int64:
    """Of its two places, the one that holds `key`, or else the one with the lower count."""
    slot = np.int64(key >> np.uint64(32)) & (SLOTS - 1)
    other = slot ^ 1
    rarer = keys[slot] != key and values[other, COUNT] < values[slot, COUNT]
    return other if keys[other] == key or rarer else slot


@njit(inline="always")
def _read(keys: np.ndarray, values: np.ndarray, key: Any) -> tuple[int, int]:
    slot = _slot(keys, values, key)
    return (values[slot, COUNT], values[slot, SINCE]) if keys[slot] == key else (0, 0)


@njit(inline="always")
def _add(keys: np.ndarray, values: np.ndarray, key: Any, since: int) -> int:
    """Count `key`, and return its count before."""
    slot = _slot(keys, values, key)
    if keys[slot] != key:
        keys[slot], values[slot, COUNT], values[slot, SINCE] = key, 0, since
    values[slot, COUNT] += 1
    return values[slot, COUNT] - 1


@njit(cache=True, nogil=True)
def _look_up(
    keys: np.ndarray, values: np.ndarray, ends: np.ndarray, tries: np.ndarray, outcomes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    seen, probability = np.empty(ends.shape), np.empty(ends.shape)
    for at in np.ndindex(ends.shape):
        seen[at] = _read(keys, values, ends[at])[0]
        count, since = _read(keys, values, outcomes[at])
        probability[at] = count / (max(_read(keys, values, tries[at])[0] - since, count) + 1)
    return seen, probability


@njit(cache=True, nogil=True)
def _count(
    keys: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
    tries: np.ndarray,
    outcomes: np.ndarray,
    valid: np.ndarray,
) -> None:
    for at in np.ndindex(ends.shape):
        if valid[at]:
            _add(keys, values, ends[at], 0)
            _add(keys, values, outcomes[at], _add(keys, values, tries[at], 0))
