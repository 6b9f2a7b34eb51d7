"""Convolutions on pixels that are standardised one by one, as RND's are."""

import numpy as np
import torch
from torch import Tensor, nn

from agog.nets.trunk import Convolutions
from agog.stats import CLIP

FRAMES = 32  # of each batch go into the statistics


class WhitenedConvolutions(nn.Module):
    """Runs the layers of `convolutions` on clipped deviations from each pixel's running mean."""

    mean: Tensor
    power: Tensor
    scale: Tensor
    count: Tensor

    def __init__(self, convolutions: Convolutions, image: tuple[int, int, int]) -> None:
        super().__init__()
        self.layers = nn.Sequential(*convolutions)
        for name, value in (("mean", 128.0), ("power", 0.0), ("scale", 1 / 64)):
            values = torch.full((1, *image), value).contiguous(memory_format=torch.channels_last)
            self.register_buffer(name, values)
        self.register_buffer("count", torch.zeros(()))

    def adapt(self, images: np.ndarray) -> None:
        sample = torch.as_tensor(images[:: len(images) // FRAMES | 1]).to(self.mean)
        self.count += 1
        self.mean.lerp_(sample.mean(0), 1 / self.count)
        self.power.lerp_(sample.square_().mean(0), 1 / self.count)
        self.scale.copy_((self.power - self.mean.square()).clamp(min=1).rsqrt())

    def forward(self, images: Tensor) -> Tensor:
        kind = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        pixels = images.contiguous(memory_format=torch.channels_last).to(kind)
        pixels.sub_(self.mean.to(kind)).mul_(self.scale.to(kind))
        return self.layers(pixels.clamp_(-CLIP, CLIP))
