"""Adversarial curiosity with trials of one action, which is a generative adversarial network."""

import numpy as np
import torch
from torch import Tensor, nn

from agog.nets import Adam, mlp, seeded

WIDTH = 32
NOISE = 4
MODEL_STEPS = 2  # for each of the controller's


class OneStepGame:
    """The controller's action is a sample. The world answers 0 to it, and 1 to real data.

    The model learns to predict that answer, and the controller ascends the model's error.
    """

    def __init__(self, dimensions: int, rng: np.random.Generator, rate: float = 2e-3) -> None:
        self.rng = rng
        with seeded(rng):
            self.controller = nn.Sequential(
                nn.Linear(NOISE, WIDTH), *mlp(WIDTH, WIDTH, dimensions, norm=False)
            )
            self.model = nn.Sequential(
                nn.Linear(dimensions, WIDTH), *mlp(WIDTH, WIDTH, 1, norm=False)
            )
        self.controller_optimiser = Adam(self.controller.parameters(), rate / 4)
        self.model_optimiser = Adam(self.model.parameters(), rate)

    def act(self, count: int) -> Tensor:
        """Draw samples, [count, dimensions]."""
        return self.controller(torch.from_numpy(self.rng.standard_normal((count, NOISE), "f")))

    def error(self, real: Tensor, actions: Tensor) -> Tensor:
        """The model's cross-entropy in nats; ln 2 if it cannot tell the two apart."""
        on_real, on_actions = self.model(torch.cat([real, actions])).chunk(2)
        return nn.functional.softplus(torch.cat([-on_real, on_actions])).mean()

    def play(self, samples: np.ndarray, blur: float = 0.0) -> float:
        """Play one round on [count, dimensions] real samples. Returns the model's error.

        `blur` is the deviation of noise that is added to both sides. Begin with the data's own
        deviation and bring it down to 0, or a far mode may never pull on the controller.
        """
        noise = blur * torch.from_numpy(self.rng.standard_normal((2, *samples.shape), "f"))
        real = torch.as_tensor(samples, dtype=torch.float32) + noise[0]
        actions = self.act(len(real)) + noise[1]
        for _ in range(MODEL_STEPS):
            self.model_optimiser.minimise(self.error(real, actions.detach()))
        error = self.error(real, actions)
        self.controller_optimiser.minimise(-error)
        return error.item()
