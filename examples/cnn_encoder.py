"""Your own CNN embeds the pixels in which `wonder` measures novelty."""

from torch import nn

import agog


class CNN(nn.Sequential):
    """Takes [batch, channels, height, width], from 0 to 1. Returns [batch, features]."""

    def __init__(self, observation_space):
        super().__init__(
            nn.Conv2d(observation_space.shape[0], 16, 8, stride=8),
            nn.ReLU(),
            nn.Conv2d(16, 16, 3),
            nn.ReLU(),
            nn.Flatten(),
        )


run = agog.train("agog/PixelDoorKey-v0", encoder=CNN, steps=4096)
print(run.summary)
