"""A plain network from observations to codes."""

from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.components import Components, Shape
from agog.nets import Trunk, fast_precision, mlp
from agog.steps import Steps

HIDDEN = 256
CHUNK, IMAGE_CHUNK = 1024, 32  # rows at a time, so that the activations stay in the cache


class Embedding(nn.Module):
    """One hidden layer, after convolutions where there are images."""

    def __init__(self, shape: Shape, width: int, norm: bool = False) -> None:
        super().__init__()
        self.trunk, self.head = Trunk(shape, HIDDEN), mlp(HIDDEN, width, norm=norm)

    def forward(self, batch: Components) -> Tensor:
        return self.head(self.trunk(batch))

    @torch.no_grad()
    def encode(self, batch: Components) -> Tensor:
        """Return float32 codes, [..., width], for a batch with any leading axes."""
        flat, device = batch.flat(), self.trunk.bias.device
        size = IMAGE_CHUNK if batch.images else CHUNK
        starts = range(0, max(len(flat), 1), size)
        with fast_precision(device) if batch.images else torch.no_grad():
            hidden = [self.trunk(flat[start : start + size]) for start in starts]
        codes = torch.cat([self.head(chunk.float()) for chunk in hidden])
        return codes.view(*batch.categories.shape[:-1], codes.shape[-1])

    def encode_both(self, steps: Steps) -> tuple[Tensor, Tensor]:
        """Return the codes of `obs` and `next_obs`, encoding a step's end once for both."""
        after = self.encode(steps.next_obs)
        fresh = np.ones(steps.valid.shape, bool)
        fresh[1:] = differ(steps.obs[1:], steps.next_obs[:-1])
        before = after.roll(1, 0)
        before[torch.as_tensor(fresh)] = self.encode(steps.obs[fresh])
        return before, after


def differ(first: Components, second: Components) -> np.ndarray:
    """Where two batches are not exactly the same."""
    unequal = (first.categories != second.categories).any(-1)
    unequal |= (first.reals != second.reals).any(-1)
    for one, other in zip(first.images, second.images, strict=True):
        unequal |= (one != other).any((-3, -2, -1))
    return unequal


def head(inputs: int, outputs: int, norm: bool = False) -> nn.Sequential:
    """One hidden layer on top of codes."""
    return nn.Sequential(nn.Linear(inputs, HIDDEN), *mlp(HIDDEN, outputs, norm=norm))


def real(steps: Steps) -> Steps:
    """The transitions that are not fillers, as a flat batch. A block without any is not copied."""
    if not steps.valid.all():
        return steps[steps.valid]
    columns = (getattr(steps, entry.name) for entry in fields(steps))
    flat: list[Any] = [c.flat() if isinstance(c, Components) else c.ravel() for c in columns]
    return Steps(*flat)
