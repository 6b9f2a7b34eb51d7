"""Weighs a policy's inputs, so that the observation's signal is not drowned (ours)."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from agog.nets import Adam, InputEncoder
from agog.spaces.components import Components, Shape

FADE_RATE = 0.25
RARE = 0.01  # of the steps
MIN_GROUP = 8  # steps, on average, for a variance within groups
EXPLAINS = 0.1  # of the rewards' variance
NARROW = 12  # categories


class InputScaler:
    """Noise, and the inputs that are not the observation, get less the more they outnumber it.

    Nothing is ever cut off, since the task may need it.

    An observation of a few categories picks a few rows of weights, as from a table. Those start
    larger and learn faster, or the policy gives up on an action everywhere before it can tell where
    that action is right.
    """

    def __init__(self, seen: Shape, inputs: Shape) -> None:
        pooled, first_real = seen.pooled(), len(inputs.sizes)
        self.observed = np.r_[: len(pooled.sizes), first_real : first_real + pooled.reals]
        self.others = np.setdiff1d(np.arange(inputs.width), self.observed)
        self.values = np.array([*pooled.sizes, *[1] * pooled.reals])  # as if spelled out one-hot
        # PyTorch starts each weight with a variance of a third over the number of inputs.
        self.reals, self.boost = seen.reals, (3 * inputs.reals / pooled.width) ** 0.5
        self.rows = np.array(pooled.sizes, int) - 1  # of each category

    @torch.no_grad()
    def begin(self, trunk: InputEncoder) -> np.ndarray:
        """Set up a first layer, to which all of the observation is signal. Returns the scale."""
        input_scale = np.ones(len(self.observed) + len(self.others), np.float32)
        input_scale[self.others] = _share(self.values.sum(), len(self.others))
        if trunk.reals is not None:
            trunk.reals.weight[:, : self.reals] *= self.boost
        if trunk.categories is not None:
            narrowness = self.narrowness(np.ones(len(self.values), bool))
            trunk.categories.rows[: self.rows.sum()] *= narrowness**0.5
        return input_scale

    def paced_step(
        self, trunk: InputEncoder, optimiser: Adam, kept: np.ndarray
    ) -> Callable[[], None]:
        """Return the optimiser's step, with the rows of a narrow signal hastened."""
        if trunk.categories is None or (narrowness := self.narrowness(kept)) == 1:
            return optimiser.step
        rows = trunk.categories.rows.data[: self.rows.sum()]
        lr_multiplier = np.where(kept[: len(self.rows)], narrowness**2, 1).repeat(self.rows)
        return partial(
            optimiser.step_with_multiplier, rows, rows.new_tensor(lr_multiplier[:, None])
        )

    def follow(self, input_scale: np.ndarray, kept: np.ndarray, rewards: np.ndarray) -> None:
        """Fade what the engine calls noise, until together it counts as one input at most."""
        noise, signal = self.observed[~kept], self.values[kept].sum()
        wanted = np.ones_like(input_scale)
        wanted[noise] = max(len(noise), 1) ** -0.5
        wanted[self.others] = _share(signal, len(self.others))
        input_scale += FADE_RATE * (wanted - input_scale)
        # A reward that varies may depend on noise, as on prices. Without one, there is no waiting.
        if len(noise) and signal and not _varied(rewards):
            input_scale[noise] = np.minimum(input_scale[noise], _share(signal, len(noise)) ** 2)
            input_scale[self.others] = np.minimum(input_scale[self.others], wanted[self.others])

    def cues(
        self, kept: np.ndarray, inputs: Components, actions: Components, rewards: np.ndarray
    ) -> np.ndarray:
        """The noise that explains a rollout's rewards, which a table's fast rows would drown."""
        cues = np.zeros_like(kept)
        if kept.all() or self.narrowness(kept) == 1 or not _varied(rewards):
            return cues
        seen, done = _binned(inputs)[:, self.observed], _binned(actions)[:, 0]
        by_action = _unexplained(rewards, done)
        for at in np.flatnonzero(~kept):
            both = _unexplained(rewards, done + (done.max() + 1) * seen[:, at])
            cues[at] = by_action - both > EXPLAINS * rewards.var()
        return cues

    def narrowness(self, kept: np.ndarray) -> float:
        """Above 1 if the signal is only a few categories, and the more so the fewer."""
        only_categories = kept.any() and not kept[len(self.rows) :].any()
        return max(1, NARROW / np.count_nonzero(kept)) if only_categories else 1


def _varied(rewards: np.ndarray) -> bool:
    return bool(np.mean(rewards != np.median(rewards)) >= RARE)


def _binned(batch: Components) -> np.ndarray:
    return np.concatenate([batch.categories, batch.reals > batch.reals.mean(0)], 1, dtype=np.int64)


def _unexplained(values: np.ndarray, groups: np.ndarray) -> float:
    """The variance within groups; infinite if they are too small to tell."""
    _, groups, counts = np.unique(groups, return_inverse=True, return_counts=True)
    if len(values) < MIN_GROUP * len(counts):
        return np.inf
    errors = values - (np.bincount(groups, values) / counts)[groups]
    return float(errors @ errors) / (len(values) - len(counts))


def _share(signal: int, crowd: int) -> float:
    return min(1, max(signal, 1) / max(crowd, 1))
