"""Each env's recent codes, searched for the nearest to each new one."""

from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import COUNT, Array, Stateful
from agog.steps import Steps

# How far a stored code m is from a new code x. The last two treat a code's halves differently.
SQUARED = 0  # ‖m − x‖²
ONE_WAY = 1  # max relu(m − x) over the first half, plus ‖m − x‖ over the second
RATIO = 2  # ‖m − x‖² over the first half, divided by ‖m − x‖ + 1e-6 over the second


class Neighbours(Stateful):
    """Holds each env's last `capacity` codes as they were when stored, as the papers do."""

    saved = ("codes", "counts")

    def __init__(self, num_envs: int, width: int, capacity: int, metric: int = SQUARED) -> None:
        self.capacity, self.metric = capacity, metric
        self.codes: np.ndarray = np.zeros((num_envs, 0, width), np.float32)
        self.counts = np.zeros(num_envs, np.int64)

    def saved_forms(self) -> dict[str, Any]:
        return {"counts": Array(np.int64, len(self.counts), high=COUNT.stop)}

    def visit(
        self, steps: Steps, codes: np.ndarray, openings: np.ndarray | None, k: int = 1
    ) -> np.ndarray:
        """Store a block's codes. Returns each one's k least distances, [time, env, k], in order.

        Where fewer than k are stored, the rest are infinite.

        Args:
            steps: The block.
            codes: Those of `next_obs`, [time, env, width].
            openings: Those of `obs[steps.first]`, with which an emptied memory starts. With None,
                the memory runs on across episodes.
            k: How many neighbours.
        """
        room, needed = self.codes.shape[1], self.counts.max() + len(codes) + 1
        if room < min(needed, self.capacity):
            more = min(max(needed, 2 * room), self.capacity) - room
            self.codes = np.pad(self.codes, ((0, 0), (0, more), (0, 0)))
        opens = np.full(steps.first.shape, -1)
        if openings is None:
            openings = codes[0]
        else:
            opens[steps.first] = np.arange(len(openings))
        return _search(self.codes, self.counts, codes, steps.valid, openings, opens, self.metric, k)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _search(
    stored: np.ndarray,
    counts: np.ndarray,
    codes: np.ndarray,
    valid: np.ndarray,
    openings: np.ndarray,
    opens: np.ndarray,
    metric: int,
    k: int,
) -> np.ndarray:
    room = stored.shape[1]
    nearest = np.full((len(valid), valid.shape[1], k), np.inf, np.float32)
    found = np.empty(room, np.float32)
    for env in range(valid.shape[1]):
        for time in range(len(valid)):
            if not valid[time, env]:
                continue
            if opens[time, env] >= 0:
                _put(stored[env, 0], openings[opens[time, env]])
                counts[env] = 1
            held, best = min(counts[env], room), nearest[time, env]
            _measure(stored[env, :held], codes[time, env], metric, found)
            for slot in range(held):
                if found[slot] < best[k - 1]:
                    place = k - 1
                    while place and best[place - 1] > found[slot]:
                        best[place] = best[place - 1]
                        place -= 1
                    best[place] = found[slot]
            _put(stored[env, counts[env] % room], codes[time, env])
            counts[env] += 1
    return nearest


@njit(inline="always")
def _put(target: np.ndarray, code: np.ndarray) -> None:
    for at in range(len(code)):
        target[at] = code[at]


@njit(cache=True, nogil=True, fastmath=True)
def _measure(stored: np.ndarray, code: np.ndarray, metric: int, out: np.ndarray) -> None:
    # Unsigned indices need no check for wrapping, which would stop the loops being vectorised.
    width = np.uint64(len(code))
    half = np.uint64(0) if metric == SQUARED else width // np.uint64(2)
    for slot in range(len(stored)):
        front, back = np.float32(0), np.float32(0)
        for at in range(half, width):
            back += (stored[slot, at] - code[at]) ** 2
        if metric == SQUARED:
            out[slot] = back
        elif metric == ONE_WAY:
            for at in range(half):
                front = max(front, stored[slot, at] - code[at])
            out[slot] = front + np.sqrt(back)
        else:
            for at in range(half):
                front += (stored[slot, at] - code[at]) ** 2
            out[slot] = front / (np.sqrt(back) + np.float32(1e-6))
