"""Predictability minimisation (Schmidhuber, 1992): a code whose units are independent."""

import numpy as np
import torch
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.encoders.custom import CustomEncoder, input_layer
from agog.encoders.embedding import real
from agog.nets import Adam, mlp, seeded
from agog.spaces.components import Components, Shape
from agog.steps import Steps
from agog.util.placement import placed_together

HIDDEN = 32
BATCH = 256
PREDICTOR_STEPS = 3  # for each of the encoder's, so that the predictors nearly keep up


def unpredictability(code: Tensor, predictions: Tensor) -> Tensor:
    """V = ½ Σ (P − y)², which the predictors descend and the encoder ascends."""
    return (predictions - code).square().sum() / 2


class Predictors(nn.Module):
    """For each unit of a code, a small network that sees all the others."""

    others: Tensor

    def __init__(self, units: int) -> None:
        super().__init__()
        self.register_buffer("others", 1 - torch.eye(units).repeat_interleave(HIDDEN, 0))
        self.first = nn.Linear(units, units * HIDDEN)
        self.second = nn.Parameter(torch.zeros(units, HIDDEN))

    def forward(self, code: Tensor) -> Tensor:
        hidden = nn.functional.linear(
            2 * code - 1, self.first.weight * self.others, self.first.bias
        )
        return 0.5 + (hidden.tanh().unflatten(1, self.second.shape) * self.second).mean(2)


class FactorialCode(Stateful):
    """Sigmoid units, each trained to defy its predictor. They tend to end binary."""

    saved = ("encoder", "predictors", "optimisers")

    def __init__(
        self,
        shape: Shape,
        units: int,
        rng: np.random.Generator,
        device: torch.device | str = "cpu",
        encoder: CustomEncoder | None = None,
    ) -> None:
        self.rng, self.device = rng, torch.device(device)
        self.pools = encoder is None
        with seeded(rng):
            self.trunk = input_layer(shape.pooled() if self.pools else shape, HIDDEN, encoder)
            self.encoder = nn.Sequential(self.trunk, mlp(HIDDEN, units), nn.Sigmoid()).to(device)
            self.predictors = Predictors(units).to(device)
        self.optimisers = [
            Adam(self.encoder.parameters(), 3e-3),
            Adam(self.predictors.parameters(), 0.1),
        ]

    @torch.no_grad()
    def encode(self, batch: Components) -> np.ndarray:
        """Return the codes, [..., units], each from 0 to 1."""
        codes = self.encoder(self._inputs(batch).flat()).cpu().numpy()
        return codes.reshape(*batch.categories.shape[:-1], codes.shape[1])

    def learn(self, steps: Steps) -> float:
        """Train on a block's observations. Returns the last V for one of them."""
        seen = self._inputs(real(steps).next_obs)
        self.trunk.adapt(seen)
        batches = np.array_split(self.rng.permutation(len(seen)), -(-len(seen) // BATCH))
        seen = seen.to(self.device)
        for rows in placed_together(batches, self.device):
            value = self._round(seen[rows])
        return value.item() / len(rows)

    def train(self, batch: Components) -> float:
        """Play one round on a flat batch without images. Returns V."""
        return self._round(batch).item()

    def _inputs(self, batch: Components) -> Components:
        return batch.pooled() if self.pools else batch

    @torch.enable_grad()
    def _round(self, batch: Components) -> Tensor:
        code = self.encoder(batch)
        fixed = code.detach()
        for _ in range(PREDICTOR_STEPS):
            self.optimisers[1].minimise(unpredictability(fixed, self.predictors(fixed)))
        value = unpredictability(code, self.predictors(code))
        self.optimisers[0].minimise(-value)
        return value.detach()
