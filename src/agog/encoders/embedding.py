"""A plain network from observations to codes."""

from contextlib import nullcontext
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.encoders.custom import CustomEncoder, input_layer
from agog.encoders.whitening import WhitenedConvolutions
from agog.nets import fast_precision
from agog.nets.linear import Linear
from agog.spaces.components import Components, Shape
from agog.steps import Steps

HIDDEN = 256
SAMPLE = 256  # rows of each block go into the statistics of the reals
CHUNK, IMAGE_CHUNK = 1024, 64  # rows at a time, so that the activations stay in the cache
DEVICE_GAIN = 32  # a GPU takes this many chunks at once


class Embedding(nn.Module):
    """One hidden layer, after the user's encoder, or convolutions where there are images."""

    def __init__(
        self, shape: Shape, width: int, norm: bool = False, encoder: CustomEncoder | None = None
    ) -> None:
        super().__init__()
        self.trunk, self.head = input_layer(shape, HIDDEN, encoder), _after_hidden(width, norm)
        self.width = width
        layers: Any = zip(self.trunk.images, shape.images, strict=encoder is None)
        self.pixels = [WhitenedConvolutions(*pair) for pair in layers]
        self.trunk.images = nn.ModuleList(self.pixels)

    def adapt(self, batch: Components, *twins: "Embedding") -> None:
        """Update the statistics that standardise the input, here and in `twins` of this shape."""
        self.trunk.adapt(batch[:: len(batch) // SAMPLE | 1])
        for network in (self, *twins):
            network.trunk.moments = self.trunk.moments
            for whitening, images in zip(network.pixels, batch.images, strict=False):
                whitening.adapt(images)

    @property
    def chunk(self) -> int:
        """How many rows to run at a time."""
        rows = IMAGE_CHUNK if self.pixels else CHUNK
        return rows if self.trunk.bias.is_cpu else rows * DEVICE_GAIN

    def forward(self, batch: Components) -> Tensor:
        if not self.pixels or len(batch) <= (size := self.chunk):
            return self.head(self.trunk(batch))
        chunks = [self.trunk(batch[at : at + size]) for at in range(0, len(batch), size)]
        return self.head(torch.cat(chunks))

    @torch.no_grad()
    def encode(self, batch: Components) -> Tensor:
        """Return float32 codes, [..., width], for a batch with any leading axes."""
        flat, device = batch.flat(), self.trunk.bias.device
        size = self.chunk
        codes = torch.empty(len(flat), self.width, device=device)
        for start in range(0, len(flat), size):
            # Only convolutions run in bfloat16, which would blur small steps between reals.
            with fast_precision(device) if batch.images else nullcontext():
                hidden = self.trunk(flat[start : start + size])
            codes[start : start + size] = self.head(hidden)
        return codes.view(*batch.categories.shape[:-1], self.width)

    def encode_both(self, steps: Steps) -> tuple[Tensor, Tensor]:
        """Return the codes of `obs` and `next_obs`, encoding a step's end once for both."""
        after = self.encode(steps.next_obs)
        before, fresh = after.roll(1, 0), ~follows(steps)
        before[torch.as_tensor(fresh)] = self.encode(steps.obs[fresh])
        return before, after


def follows(steps: Steps) -> np.ndarray:
    """Where `obs` is exactly the `next_obs` of a real step just before, [time, env]."""
    same = np.zeros(steps.valid.shape, bool)
    same[1:] = steps.valid[:-1] & ~differ(steps.obs[1:], steps.next_obs[:-1])
    return same


def differ(first: Components, second: Components) -> np.ndarray:
    """Where two batches are not exactly the same."""
    unequal = (first.categories != second.categories).any(-1)
    unequal |= (first.reals != second.reals).any(-1)
    for one, other in zip(first.images, second.images, strict=True):
        unequal |= (one != other).any((-3, -2, -1))
    return unequal


def head(inputs: int, outputs: int, norm: bool = False) -> nn.Sequential:
    """One hidden layer on top of codes."""
    return nn.Sequential(Linear(inputs, HIDDEN), *_after_hidden(outputs, norm))


def _after_hidden(outputs: int, norm: bool) -> nn.Sequential:
    norms = [nn.LayerNorm(HIDDEN)] if norm else []
    return nn.Sequential(*norms, nn.ReLU(inplace=True), Linear(HIDDEN, outputs))


def real(steps: Steps) -> Steps:
    """The transitions that are not fillers, as a flat batch. A block without any is not copied."""
    if not steps.valid.all():
        return steps[steps.valid]
    columns = (getattr(steps, entry.name) for entry in fields(steps))
    flat: list[Any] = [c.flat() if isinstance(c, Components) else c.ravel() for c in columns]
    return Steps(*flat)
