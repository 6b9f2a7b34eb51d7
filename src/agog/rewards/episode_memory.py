"""The distinct observations of each env's open episode, searched by their codes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import COUNT, Array, Stateful, confirm
from agog.components import Components, Shape
from agog.steps import Steps

CAPACITY = 512  # for each env; after that the oldest are overwritten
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
        held = np.arange(self.codes.shape[1]) < self.counts[:, None]
        if held.any():
            self.codes[held] = encode(Components(self.categories[held], self.reals[held]))

    def spacing(self) -> float:
        """The mean distance from a remembered observation to the nearest earlier one, or 0."""
        held = np.arange(self.codes.shape[1]) < self.counts[:SPACING_ENVS, None]
        env, slot = np.nonzero(held)
        scratch = np.empty_like(self.codes[:SPACING_ENVS]), self.counts.copy()
        distances, _ = _insert(*scratch, self.codes[env, slot], env, slot == 0)
        return float(distances.sum() / max(np.count_nonzero(distances), 1))

    def saved_forms(self) -> dict[str, Any]:
        envs = len(self.counts)
        return {
            "categories": Array(np.int32, envs, None, len(self.sizes), high=self.sizes - 1),
            "counts": Array(np.int64, envs, high=COUNT.stop),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        room = self.codes.shape[1]
        alike = room == self.categories.shape[1] == self.reals.shape[1]
        confirm(alike and min(self.counts.max(), CAPACITY) <= room, "lacks what it has counted")

    def _make_room(self, needed: int) -> None:
        room = self.codes.shape[1]
        if room < min(needed, CAPACITY):
            padding = (0, 0), (0, min(max(needed, 2 * room), CAPACITY) - room), (0, 0)
            self.categories, self.reals, self.codes = (
                np.pad(store, padding) for store in (self.categories, self.reals, self.codes)
            )


@njit(cache=True, nogil=True, fastmath=True)
def _insert(
    stored: np.ndarray, counts: np.ndarray, codes: np.ndarray, envs: np.ndarray, opens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    distances, slots = np.zeros(len(codes)), np.empty(len(codes), np.int64)
    for row, env in enumerate(envs):
        if opens[row]:
            counts[env] = 0
        nearest = np.float32(1e30 if counts[env] else 0)
        for slot in range(min(counts[env], CAPACITY)):
            squared = np.float32(0)
            for at in range(codes.shape[1]):
                gap = codes[row, at] - stored[env, slot, at]
                squared += gap * gap
            nearest = min(nearest, squared)
        distances[row], slots[row] = np.sqrt(nearest), counts[env] % CAPACITY
        for at in range(codes.shape[1]):  # assigning the whole row takes seconds to compile
            stored[env, slots[row], at] = codes[row, at]
        counts[env] += 1
    return distances, slots
