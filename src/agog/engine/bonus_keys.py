"""Cuts observations down to the parts that the reward may see."""

from collections.abc import Sequence

import numpy as np

from agog.engine.hashing import StateHasher
from agog.spaces import Layout
from agog.spaces.components import Components, Shape, pooled_shape
from agog.spaces.parts import selected
from agog.steps import Steps


class BonusKeys:
    """Selects the parts that `keys` name, or with None all of them.

    Attributes:
        layout: Those parts.
        hasher: Hashes those parts alone, by the cells and the mask of the whole's hasher.
    """

    def __init__(
        self, whole: Layout, actions: Shape, hasher: StateHasher, keys: Sequence[str] | None
    ) -> None:
        self.layout, self.hasher, self.whole_hasher = whole, hasher, hasher
        self.keys = None if keys is None else [*map(str, np.atleast_1d(keys))]
        if self.keys is None:
            return
        chosen = selected({part.path: part for part in whole.parts}, self.keys, "bonus key")
        self.layout = Layout(list(chosen.values()), observed=True)
        self.hasher = StateHasher(self.layout.shape, actions)

        def marks(kind: str, counts: Sequence[int] = ()) -> np.ndarray:
            parts = [part for part in whole.parts if part.kind == kind]
            counts = counts or [len(part.low) for part in parts]
            return np.repeat([part.path in chosen for part in parts], np.array(counts, int))

        cells = marks("image", [int(np.prod(pooled_shape(i))) for i in whole.shape.images])
        self.pooled = np.flatnonzero(np.concatenate([marks("categories"), marks("reals"), cells]))
        self.categories, self.reals, self.images = (
            np.flatnonzero(marks(kind)) for kind in ("categories", "reals", "image")
        )

    def select(self, steps: Steps) -> Steps:
        """Also brings `hasher` up to date, which so has no state of its own to save or share."""
        if self.keys is None:
            return steps
        self.hasher.copy_from(self.whole_hasher, self.pooled)
        return steps.through(self._parts)

    def _parts(self, batch: Components) -> Components:
        return Components(
            batch.categories.take(self.categories, -1),
            batch.reals.take(self.reals, -1),
            tuple(batch.images[at] for at in self.images),
        )
