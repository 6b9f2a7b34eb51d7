"""The variational autoencoder of World Models (Ha and Schmidhuber, 2018)."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

SIDE = 64
FREE_NATS = 0.5  # for each latent number; below this, the prior does not pull


class Vae(nn.Module):
    """Images are resized to 64×64. The paper has 3 planes, 32 channels and 32 latent numbers."""

    def __init__(self, planes: int, channels: int, latent: int) -> None:
        super().__init__()
        down: list[nn.Module] = []
        for before, after in pairwise([planes, *(channels * 2**level for level in range(4))]):
            layer = nn.Conv2d(before, after, 4, 2)
            nn.init.kaiming_normal_(layer.weight)
            down += [layer, nn.ReLU()]
        self.encoder = nn.Sequential(*down, nn.Flatten(), nn.Linear(32 * channels, 2 * latent))
        up: list[nn.Module] = [nn.Linear(latent, 32 * channels), nn.Unflatten(1, (-1, 1, 1))]
        widths = pairwise([32 * channels, 4 * channels, 2 * channels, channels, planes])
        for (before, after), kernel in zip(widths, (5, 5, 6, 6), strict=True):
            up += [nn.ConvTranspose2d(before, after, kernel, 2), nn.ReLU()]
        self.decoder = nn.Sequential(*up[:-1], nn.Sigmoid())

    def frames(self, images: np.ndarray) -> Tensor:
        values = torch.as_tensor(images, device=next(self.parameters()).device) / 255
        resized = nn.functional.interpolate(values, (SIDE, SIDE), mode="area")
        return resized.contiguous(memory_format=torch.channels_last)

    def encode(self, images: np.ndarray) -> Tensor:
        """Return the latent means of [batch, planes, height, width] bytes."""
        return self.encoder(self.frames(images)).chunk(2, 1)[0]

    def loss(self, images: np.ndarray, rng: np.random.Generator) -> Tensor:
        frames = self.frames(images)
        mean, log_variance = self.encoder(frames).float().chunk(2, 1)
        drawn = mean + (log_variance / 2).exp() * mean.new_tensor(rng.normal(size=mean.shape))
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
        error = (self.decoder(drawn).float() - frames).square().sum((1, 2, 3))
        return (error + divergence.clamp(min=FREE_NATS * mean.shape[1])).mean()
