"""Components as one fixed vector: one-hot categories, then standardised reals."""

import numpy as np
import torch
from torch import Tensor

from agog.checkpoint import Stateful
from agog.components import Components, Shape
from agog.stats import RunningMoments


class Dense(Stateful):
    """Encodes actions, or observations whose images are pooled, for a network's input or target."""

    saved = ("moments",)

    def __init__(self, shape: Shape, device: torch.device) -> None:
        self.shape, self.device, self.offsets = shape, device, shape.offsets
        self.width = int(self.offsets[-1]) + shape.reals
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

    def surprise(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """The mean loss of [batch, width] outputs: cross-entropy, and squared error on reals."""
        outputs, sizes = outputs.float(), [*self.shape.sizes, self.shape.reals]
        *choices, (guess, truth) = zip(
            outputs.split(sizes, 1), encoded.split(sizes, 1), strict=True
        )
        losses = [-(logits.log_softmax(1) * chosen).sum() for logits, chosen in choices]
        if self.shape.reals:
            losses.append((guess - truth).square().sum())
        return sum(losses[1:], losses[0]) / len(outputs)
