"""The distinct observations of each env's open episode, searched by their codes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import COUNT, Array, Stateful, confirm
from agog.spaces.components import Components, Shape
from agog.steps import Steps
from agog.util.sizing import sample_rows

# For each env. Then the oldest are overwritten, and a policy can learn to be paid for them again.
CAPACITY, SMALL_CAPACITY = 4096, 512
WIDE = 256  # components, beyond which encoding a large memory again costs too much
MAX_VALUES, MIN_CAPACITY = 2**21, 4  # for each env, so very wide observations are fewer still
RECODED_AT_ONCE = 4096
SPACING_ENVS = 16

Encode = Callable[[Components], np.ndarray]


class EpisodeMemory(Stateful):
    """Holds observations without images beside their codes, which go stale as an encoder learns."""

    saved = ("categories", "reals", "codes", "counts")

    def __init__(self, shape: Shape, code_width: int, num_envs: int) -> None:
        self.categories: np.ndarray = np.zeros((num_envs, 0, len(shape.sizes)), np.int32)
        self.reals: np.ndarray = np.zeros((num_envs, 0, shape.reals))
        self.codes: np.ndarray = np.zeros((num_envs, 0, code_width), np.float32)
        self.counts = np.zeros(num_envs, np.int64)
        self.sizes = np.array(shape.sizes)
        few = min(max(MAX_VALUES // shape.width, MIN_CAPACITY), SMALL_CAPACITY)
        self.capacity = few if shape.width > WIDE else CAPACITY
        self.width = shape.width

    @property
    def size(self) -> int:
        """The observations held, over all envs."""
        return int(np.minimum(self.counts, self.capacity).sum())

    def visit(self, steps: Steps, encode: Encode) -> np.ndarray:
        """Remember each first sight, and return its distance from the nearest earlier one.

        Returns [time, env]. An observation seen before is at distance 0, and is never encoded.
        """
        distances = np.zeros(steps.valid.shape)
        sights = np.array([steps.first, steps.valid & (steps.visits == 0)])
        time, is_next, env = sights.swapaxes(0, 1).nonzero()
        if not len(time):
            return distances
        seen, opens = steps.next_obs[time, env], is_next == 0
        if np.count_nonzero(opens):
            opening = steps.obs[steps.first]
            seen.categories[opens], seen.reals[opens] = opening.categories, opening.reals
        self.reals = self.reals.astype(seen.reals.dtype, copy=False)
        self._make_room(self.counts.max() + len(distances) + 1)
        found, slots = _insert(self.codes, self.counts, encode(seen), env, opens)
        self.categories[env, slots], self.reals[env, slots] = seen.categories, seen.reals
        distances[time, env] = found
        return distances

    def refresh(self, encode: Encode) -> None:
        """Encode everything again."""
        env, slot = np.nonzero(np.arange(self.codes.shape[1]) < self.counts[:, None])
        for start in range(0, len(env), rows := sample_rows(self.width, RECODED_AT_ONCE)):
            held = env[start : start + rows], slot[start : start + rows]
            self.codes[held] = encode(Components(self.categories[held], self.reals[held]))

    def spacing(self) -> float:
        """The mean distance from a remembered observation to the nearest earlier one, or 0."""
        held = np.minimum(self.counts[:SPACING_ENVS], self.codes.shape[1])
        # Measuring all would cost the square of an episode's length.
        return _spacing(self.codes, held, max(-(-(held.max() ** 2) // SMALL_CAPACITY**2), 1))

    def saved_forms(self) -> dict[str, Any]:
        envs = len(self.counts)
        return {
            "categories": Array(np.int32, envs, None, len(self.sizes), high=self.sizes - 1),
            "counts": Array(np.int64, envs, high=COUNT.stop),
        }

    def state(self) -> dict[str, Any]:
        """The room that no open episode has reached is left out."""
        used = self.counts.max()
        stores = {name: getattr(self, name)[:, :used] for name in ("categories", "reals", "codes")}
        return stores | {"counts": self.counts}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        room = self.codes.shape[1]
        self.capacity = max(self.capacity, room)  # a file may hold more than is now allowed
        alike = room == self.categories.shape[1] == self.reals.shape[1]
        confirm(
            alike and min(self.counts.max(), self.capacity) <= room, "lacks what it has counted"
        )

    def _make_room(self, needed: int) -> None:
        room = self.codes.shape[1]
        if room < min(needed, self.capacity):
            padding = (0, 0), (0, min(max(needed, 2 * room), self.capacity) - room), (0, 0)
            self.categories, self.reals, self.codes = (
                np.pad(store, padding) for store in (self.categories, self.reals, self.codes)
            )


@njit(inline="always")
def _distance(stored: np.ndarray, code: np.ndarray) -> np.float32:
    """From the nearest stored code; 0 if there is none."""
    nearest = np.float32(1e30 if len(stored) else 0)
    for slot in range(len(stored)):
        squared = np.float32(0)
        for at in range(len(code)):
            gap = code[at] - stored[slot, at]
            squared += gap * gap
        nearest = min(nearest, squared)
    return np.sqrt(nearest)


@njit(cache=True, nogil=True, fastmath=True)
def _insert(
    stored: np.ndarray, counts: np.ndarray, codes: np.ndarray, envs: np.ndarray, opens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    distances, slots = np.zeros(len(codes)), np.empty(len(codes), np.int64)
    for row, env in enumerate(envs):
        if opens[row]:
            counts[env] = 0
        distances[row] = _distance(stored[env, : counts[env]], codes[row])
        slots[row] = counts[env] % stored.shape[1]
        for at in range(codes.shape[1]):  # assigning the whole row takes seconds to compile
            stored[env, slots[row], at] = codes[row, at]
        counts[env] += 1
    return distances, slots


@njit(cache=True, nogil=True, fastmath=True)
def _spacing(stored: np.ndarray, held: np.ndarray, stride: int) -> float:
    total, count = 0.0, 0
    for env in range(len(held)):
        for slot in range(env % stride, held[env], stride):
            distance = _distance(stored[env, :slot], stored[env, slot])
            total += float(distance)
            count += 1 if distance else 0
    return total / max(count, 1)
