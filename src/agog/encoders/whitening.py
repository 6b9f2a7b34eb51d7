"""Convolutions on pixels that are standardised one by one, as RND's are."""

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from agog.nets.input_encoder import Convolutions
from agog.util.stats import CLIP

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
        sample = torch.as_tensor(
            images[:: len(images) // FRAMES | 1], device=self.mean.device
        ).float()
        self.count += 1
        self.mean.lerp_(sample.mean(0), 1 / self.count)
        self.power.lerp_(sample.square().mean(0), 1 / self.count)
        self.scale.copy_((self.power - self.mean.square()).clamp(min=1).rsqrt())

    def forward(self, images: Tensor) -> Tensor:
        if not (images.is_cpu and torch.is_autocast_enabled("cpu")):
            return self.layers(((images - self.mean) * self.scale).clamp_(-CLIP, CLIP))
        pixels = torch.empty_like(images, dtype=torch.bfloat16, memory_format=torch.channels_last)
        bits, mean, scale = (
            values.permute(0, 2, 3, 1).flatten(1).numpy()
            for values in (pixels.view(torch.int16), self.mean, self.scale)
        )
        _whiten(images.contiguous().flatten(2).numpy(), mean[0], scale[0], bits)
        return self.layers(pixels)


@njit(cache=True, nogil=True, fastmath=True)
def _whiten(planes: np.ndarray, mean: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    """Write [image, channel, pixel] values as channels-last bfloat16, an image at a time.

    In PyTorch these five passes take as long as the first convolution.
    """
    count, channels, pixels = planes.shape
    mixed, values = np.empty(len(mean), planes.dtype), np.empty(len(mean), np.float32)
    bits, limit = values.view(np.int32), np.float32(CLIP)
    for image in range(count):
        if channels == 4:  # a stack of four frames; with the count fixed, the loop is vectorised
            for pixel in range(pixels):
                for channel in range(4):
                    mixed[np.uint64(4 * pixel + channel)] = planes[image, channel, pixel]
        else:
            for channel in range(channels):
                for pixel in range(pixels):
                    mixed[np.uint64(channels * pixel + channel)] = planes[image, channel, pixel]
        for at in range(len(values)):
            values[at] = min(max((np.float32(mixed[at]) - mean[at]) * scale[at], -limit), limit)
        for at in range(len(values)):
            out[image, at] = (bits[at] + 0x8000) >> 16
