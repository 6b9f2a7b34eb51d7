"""Components as one fixed vector: one-hot categories, then standardised reals."""

import numpy as np
import torch
from torch import Tensor

from agog.checkpoint import Stateful
from agog.spaces.components import Components, Shape
from agog.util.sizing import LARGEST, USUAL_ROWS, afford
from agog.util.stats import RunningMoments

ONE_HOT_BYTES = 16  # for each value: itself, a prediction, their difference and a gradient


class Dense(Stateful):
    """Encodes actions, or observations whose images are pooled, for a network's input or target."""

    saved = ("moments",)

    def __init__(self, shape: Shape, device: torch.device) -> None:
        self.shape, self.device, self.offsets = shape, device, shape.offsets
        self.width = int(self.offsets[-1]) + shape.reals
        needed = ONE_HOT_BYTES * USUAL_ROWS * int(self.offsets[-1])
        afford(needed, f"spelling out {self.offsets[-1]:,} categories", LARGEST)
        self.moments = RunningMoments(shape.reals)

    def adapt(self, batch: Components) -> None:
        """Update the statistics from a flat batch."""
        self.moments.update(batch.reals)

    def encode(self, batch: Components) -> Tensor:
        """Return [..., width]."""
        flat = batch.flat()
        out = np.zeros((len(flat), self.width), np.float32)
        np.put_along_axis(out, flat.categories + self.offsets[:-1], 1, 1)
        if self.shape.reals:
            out[:, self.offsets[-1] :] = self.moments.standardise(flat.reals)
        lead = batch.categories.shape[:-1]
        return torch.as_tensor(out, device=self.device).view(*lead, self.width)

    def expected(self, outputs: Tensor) -> Tensor:
        """Read a network's [batch, width] outputs as logits and reals, and return their mean."""
        *logits, reals = self._parts(outputs)
        return torch.cat([*(part.softmax(1) for part in logits), reals], 1)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy for each category plus half the reals' squared error, for a mean row."""
        *categories, (guess, truth) = zip(self._parts(outputs), self._parts(targets), strict=True)
        # With the batch last, a softmax over a few options is several times quicker.
        terms = [-(x.T.contiguous().log_softmax(0) * one_hot.T).sum() for x, one_hot in categories]
        if self.shape.reals:
            terms.append((guess - truth).square().sum() / 2)
        return sum(terms[1:], terms[0]) / outputs.shape[0]

    def _parts(self, values: Tensor) -> tuple[Tensor, ...]:
        return values.float().split([*self.shape.sizes, self.shape.reals], 1)
