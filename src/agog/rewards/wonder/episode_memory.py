"""The distinct observations of each env's open episode, searched by their codes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import expect
from agog.checkpoint.blocks import components_form
from agog.rewards.neighbours import SQUARED, Neighbours, in_order, measure
from agog.spaces.components import Components, Shape
from agog.steps import Steps
from agog.util.sizing import sample_rows

# For each env. Then the oldest are overwritten, and a policy can learn to be paid for them again.
CAPACITY, SMALL_CAPACITY = 4096, 512
WIDE = 256  # components, beyond which encoding a large memory again costs too much
MAX_VALUES, MIN_CAPACITY = 2**21, 4  # for each env, so very wide observations are fewer still
PIXELS_PER_VALUE = 4  # they are mostly bytes
RECODED_AT_ONCE = 4096
SPACING_ENVS = 16

Encode = Callable[[Components], np.ndarray]


class EpisodeMemory(Neighbours):
    """Holds observations beside their codes, which go stale as an encoder learns."""

    saved = ("categories", "reals", "images")

    def __init__(self, shape: Shape, code_width: int, num_envs: int) -> None:
        self.shape, self.width = shape, shape.width + shape.pixels // PIXELS_PER_VALUE
        few = min(max(MAX_VALUES // self.width, MIN_CAPACITY), SMALL_CAPACITY)
        super().__init__(num_envs, code_width, few if self.width > WIDE else CAPACITY)
        self.categories: np.ndarray = np.zeros((num_envs, 0, len(shape.sizes)), np.int32)
        self.reals: np.ndarray = np.zeros((num_envs, 0, shape.reals))
        self.images = [np.zeros((num_envs, 0, *image), np.uint8) for image in shape.images]

    @property
    def size(self) -> int:
        """The observations held, over all envs."""
        return int(np.minimum(self.counts, self.capacity).sum())

    def novelty(self, steps: Steps, encode: Encode) -> np.ndarray:
        """Remember each first sight, and return its distance from the nearest earlier one.

        Returns [time, env]. An observation seen before is at distance 0, and is never encoded.
        """
        distances = np.zeros(steps.valid.shape)
        time, env, opens = in_order(steps.first, steps.valid & (steps.visits == 0))
        if not len(time):
            return distances
        seen = steps.next_obs[time, env]
        if np.count_nonzero(opens):
            seen[opens] = steps.obs[steps.first]
        found, slots = self.add(encode(seen), env, opens, len(distances))
        self.reals = self.reals.astype(seen.reals.dtype, copy=False)
        for at, image in enumerate(seen.images):
            self.images[at] = self.images[at].astype(image.dtype, copy=False)
        self._held[env, slots] = seen
        found[found == np.inf] = 0
        distances[time, env] = np.sqrt(found[:, 0])
        return distances

    def refresh(self, encode: Encode) -> None:
        """Encode everything again."""
        env, slot = np.nonzero(np.arange(self.codes.shape[1]) < self.counts[:, None])
        for start in range(0, len(env), rows := sample_rows(self.width, RECODED_AT_ONCE)):
            places = env[start : start + rows], slot[start : start + rows]
            self.codes[places] = encode(self._held[places])

    def spacing(self) -> float:
        """The mean distance from a remembered observation to the nearest earlier one, or 0."""
        held = np.minimum(self.counts[:SPACING_ENVS], self.codes.shape[1])
        # Measuring all would cost the square of an episode's length.
        stride = max(-(-(held.max() ** 2) // SMALL_CAPACITY**2), 1)
        return _spacing(self.codes, held, stride, SQUARED)

    def change_stores(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        super().change_stores(change)
        self.categories, self.reals, *self.images = map(
            change, (self.categories, self.reals, *self.images)
        )

    def saved_forms(self) -> dict[str, Any]:
        return super().saved_forms() | components_form(self.shape, len(self.counts), None)

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        expect(state, components_form(self.shape, *self.codes.shape[:2]))

    @property
    def _held(self) -> Components:
        return Components(self.categories, self.reals, tuple(self.images))


@njit(cache=True, nogil=True, fastmath=True)
def _spacing(stored: np.ndarray, held: np.ndarray, stride: int, metric: int) -> float:
    total, count, found = 0.0, 0, np.empty(stored.shape[1], np.float32)
    for env in range(len(held)):
        for slot in range(env % stride or stride, held[env], stride):
            measure(stored[env, :slot], stored[env, slot], metric, found)
            nearest = found[0]
            for other in range(slot):
                nearest = min(nearest, found[other])
            total += float(np.sqrt(nearest))
            count += 1 if nearest else 0
    return total / max(count, 1)
