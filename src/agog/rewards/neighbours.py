"""Each env's recent codes, searched for the nearest to each new one."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, ClassVar

import numpy as np
from numba import njit

from agog.checkpoint import COUNT, Array, Stateful, confirm
from agog.steps import Steps

# How far a stored code m is from a new code x. The last two treat a code's halves differently.
SQUARED = 0  # ‖m − x‖²
ONE_WAY = 1  # max relu(m − x) over the first half, plus ‖m − x‖ over the second
RATIO = 2  # ‖m − x‖² over the first half, divided by ‖m − x‖ + 1e-6 over the second


class Neighbours(Stateful):
    """Holds each env's last `capacity` codes as they were when stored, as the papers do."""

    saved: ClassVar[tuple[str, ...]] = ("codes", "counts")

    def __init__(self, num_envs: int, width: int, capacity: int, metric: int = SQUARED) -> None:
        self.capacity, self.metric = capacity, metric
        self.codes: np.ndarray = np.zeros((num_envs, 0, width), np.float32)
        self.counts = np.zeros(num_envs, np.int64)

    def saved_forms(self) -> dict[str, Any]:
        return {"counts": Array(np.int64, len(self.counts), high=COUNT.stop)}

    def state(self) -> dict[str, Any]:
        """The room that no env has reached is left out."""
        held, used = copy(self), self.counts.max()
        held.change_stores(lambda store: store[:, :used])
        return Stateful.state(held)

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        room = self.codes.shape[1]
        self.capacity = max(self.capacity, room)  # a file may hold more than is now allowed
        confirm(min(self.counts.max(), self.capacity) <= room, "lacks what it has counted")

    def change_stores(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        """Replace each array that is [env, slot, ...]."""
        self.codes = change(self.codes)

    def visit(
        self, steps: Steps, codes: np.ndarray, openings: np.ndarray | None, k: int = 1
    ) -> np.ndarray:
        """Store a block's codes. Returns each one's k least distances, [time, env, k], as `add`.

        Args:
            steps: The block.
            codes: Those of `next_obs`, [time, env, width].
            openings: Those of `obs[steps.first]`, with which an emptied memory starts. With None,
                the memory runs on across episodes.
            k: How many neighbours.
        """
        time, env, opens = in_order(steps.first & (openings is not None), steps.valid)
        if openings is None and steps.valid.all():
            rows = codes.reshape(len(time), -1)  # spares a copy, which slows the search
        else:
            rows = codes[time, env]
            rows[opens] = 0 if openings is None else openings
        nearest = np.full((*steps.valid.shape, k), np.inf, np.float32)
        nearest[time, env] = self.add(rows, env, opens, len(codes), k)[0]
        return nearest

    def add(
        self, codes: np.ndarray, envs: np.ndarray, opens: np.ndarray, steps: int, k: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Store the codes of so many steps, each in its env, which is first emptied if it `opens`.

        Returns each one's k least distances, in order and infinite where fewer are stored; and
        its slot.
        """
        room, needed = self.codes.shape[1], self.counts.max() + steps + 1
        if room < min(needed, self.capacity):
            more = (0, 0), (0, min(max(needed, 2 * room), self.capacity) - room)
            self.change_stores(lambda store: np.pad(store, more + ((0, 0),) * (store.ndim - 2)))
        order = envs.argsort(kind="stable")  # env by env, so that its codes stay in the cache
        return _search(self.codes, self.counts, codes, envs, opens, order, self.metric, k)


def in_order(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the marked starts and ends of [time, env] steps as they came: time, env, is a start."""
    time, is_end, env = np.array([starts, ends]).swapaxes(0, 1).nonzero()
    return time, np.ascontiguousarray(env), is_end == 0


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _search(
    stored: np.ndarray,
    counts: np.ndarray,
    codes: np.ndarray,
    envs: np.ndarray,
    opens: np.ndarray,
    order: np.ndarray,
    metric: int,
    k: int,
) -> tuple[np.ndarray, np.ndarray]:
    room = stored.shape[1]
    nearest, slots = np.full((len(codes), k), np.inf, np.float32), np.empty(len(codes), np.int64)
    found = np.empty(room, np.float32)
    for row in order:
        env, best = envs[row], nearest[row]
        if opens[row]:
            counts[env] = 0
        held = min(counts[env], room)
        measure(stored[env, :held], codes[row], metric, found)
        worst = best[k - 1]
        for distance in found[:held]:
            if distance < worst:
                place = k - 1
                while place and best[place - 1] > distance:
                    best[place] = best[place - 1]
                    place -= 1
                best[place] = distance
                worst = best[k - 1]
        slots[row] = counts[env] % room
        for at in range(codes.shape[1]):  # assigning the whole row takes seconds to compile
            stored[env, slots[row], at] = codes[row, at]
        counts[env] += 1
    return nearest, slots


@njit(cache=True, nogil=True, fastmath=True)
def measure(stored: np.ndarray, code: np.ndarray, metric: int, out: np.ndarray) -> None:
    """Write the distance from each stored code into `out`."""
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
