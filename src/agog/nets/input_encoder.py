"""The first layer of every network: components of any kind in, one vector out."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.nets.batches import at_usual_size
from agog.nets.hardware import Mirror, standardised
from agog.nets.linear import Linear
from agog.nets.sparse import CategorySum
from agog.spaces.components import Components, Shape
from agog.util.sizing import afford_weights
from agog.util.stats import RunningMoments


class InputEncoder(nn.Module):
    """Maps a flat batch of components to [batch, width], before any activation."""

    def __init__(self, shape: Shape, width: int, image_scale: float = 1.0) -> None:
        super().__init__()
        self.image_scale = image_scale
        self.categories = CategorySum(shape.sizes, width) if shape.sizes else None
        self.reals = Linear(shape.reals, width, bias=False) if shape.reals else None
        self.images = nn.ModuleList(Convolutions(image, width) for image in shape.images)
        self.bias = nn.Parameter(torch.empty(width).uniform_(-0.5, 0.5))
        self.moments = RunningMoments(shape.reals)
        self.unit_scale = np.ones(shape.width, np.float32)
        self.moments_mirror, self.scale_mirror = Mirror(), Mirror()

    def adapt(self, batch: Components) -> None:
        """Update the statistics that standardise the reals."""
        self.moments.update(batch.reals)

    def forward(self, batch: Components, input_scale: np.ndarray | None = None) -> Tensor:
        """`input_scale` weighs each category and real, in that order; it may be a mask."""
        input_scale = (
            self.unit_scale if input_scale is None else input_scale.astype(np.float32, copy=False)
        )
        total: Tensor = self.bias
        batch, split = batch.to(total.device), batch.categories.shape[1]
        if self.categories is not None:
            total = total + self.categories(batch.categories, input_scale[:split])
        if self.reals is not None:
            total = self.reals.added_to(total, self.scaled(batch.reals, input_scale[split:]))
        for network, image in zip(self.images, batch.images, strict=True):
            seen = at_usual_size(network, torch.as_tensor(image))
            total = total.add(seen, alpha=self.image_scale)
        return total

    def scaled(self, reals: Any, input_scale: np.ndarray | None = None) -> Tensor:
        """Standardise reals that are on this network's device, and weigh them."""
        scaled = standardised(self.moments, reals, self.moments_mirror)
        if input_scale is None:
            return scaled
        if isinstance(reals, np.ndarray):
            np.multiply(values := scaled.numpy(), input_scale, out=values)
            return scaled
        return scaled * torch.as_tensor(self.scale_mirror(input_scale, scaled.device))

    def get_extra_state(self) -> dict[str, Any]:
        return self.moments.state()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.moments.restore(state)


class Convolutions(nn.Sequential):
    """The Nature CNN, with a gentler first layer for images under 64 pixels a side."""

    def __init__(self, image: tuple[int, int, int], width: int) -> None:
        channels, height, breadth = image
        first = (8, 4) if min(height, breadth) >= 64 else (4, 4)
        layers: list[nn.Module] = []
        for out, (kernel, stride) in zip((32, 64, 64), (first, (4, 2), (3, 1)), strict=True):
            if kernel > min(height, breadth):
                break
            layer = nn.Conv2d(channels, out, kernel, stride)
            nn.init.kaiming_normal_(layer.weight)
            layers += [layer, nn.ReLU(inplace=True)]
            channels = out
            height, breadth = (height - kernel) // stride + 1, (breadth - kernel) // stride + 1
        afford_weights(channels * height * breadth * width)
        super().__init__(*layers, nn.Flatten(), nn.Linear(channels * height * breadth, width))

    def forward(self, images: Tensor) -> Tensor:
        kind = torch.bfloat16 if images.is_cpu and torch.is_autocast_enabled("cpu") else torch.float
        pixels = images.to(kind, memory_format=torch.channels_last)
        return super().forward(pixels / 255)


def mlp(*widths: int, norm: bool = True) -> nn.Sequential:
    """The layers that follow a Trunk of `widths[0]`. The last has no activation."""
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.LayerNorm(before)] if norm else []
        layers += [nn.ReLU(), Linear(before, after)]
    return nn.Sequential(*layers)
