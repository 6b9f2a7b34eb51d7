"""Spells a choice among very many options as two smaller choices (ours).

A softmax over all of them costs their number at every step, and learns nothing of an option until
it has been drawn. Two digits cost its root, and each trial teaches about many options.
"""

from math import isqrt

import numpy as np

from agog.spaces.components import Components, Shape


class Digits:
    """Splits each choice with more than `most` options; with 0, none.

    Attributes:
        shape: Of a spelled action: its high digits stand in place, and the low ones come after.
    """

    def __init__(self, actions: Shape, most: int) -> None:
        sizes, self.offsets = np.array(actions.sizes, np.int32), actions.offsets
        self.split = np.flatnonzero(sizes > (most or np.inf))
        self.sizes = sizes[self.split]
        # A power of two, so that options which are sets of flags keep them apart.
        self.bases = np.array([1 << isqrt(size).bit_length() for size in self.sizes], np.int32)
        sizes[self.split] = -(-self.sizes // self.bases)
        self.shape = Shape((*sizes.tolist(), *self.bases.tolist()), actions.reals)

    def read(self, spelled: Components) -> Components:
        """Return the actions that a batch spells. Numbers past the last option wrap around."""
        if not len(self.split):
            return spelled
        discrete, low = np.split(spelled.categories.copy(), [-len(self.split)], 1)
        discrete[:, self.split] = (discrete[:, self.split] * self.bases + low) % self.sizes
        return Components(discrete, spelled.reals)

    def allowed(self, mask: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Lay a flat mask of actions out like `scores`, [env, choice, option].

        A high digit is allowed if any of its options is. The low digits are those of the allowed
        high digit with the best score, so that the two together always spell an allowed action.
        """
        allowed, envs = np.zeros(scores.shape, bool), np.arange(len(mask))
        choices = np.split(mask, self.offsets[1:-1], 1)
        for at, options in enumerate(choices):
            if at not in self.split:
                allowed[:, at, : options.shape[1]] = options
        for low, at in enumerate(self.split.tolist(), len(choices)):
            base = self.bases[low - len(choices)]
            table = np.pad(choices[at], ((0, 0), (0, -choices[at].shape[1] % base)))
            table = table.reshape(len(mask), -1, base)
            allowed[:, at, : table.shape[1]] = table.any(2)
            high = np.where(allowed[:, at], scores[:, at], -np.inf).argmax(1)
            allowed[:, low, :base] = table[envs, high]
        return allowed
