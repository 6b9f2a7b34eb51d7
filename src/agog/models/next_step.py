"""A feed-forward world model, for every space."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from agog.models.base import Model
from agog.models.prediction import Prediction, Reader
from agog.models.weight_code import coded
from agog.nets import Adam, InputEncoder, fast_precision, mlp, seeded
from agog.spaces.components import Components, Shape
from agog.steps import Steps
from agog.transitions import to_numpy
from agog.util.placement import placed_together

WIDTH = 128
BATCH = 256
RATE = 2e-3
WEIGHT_STEP = 1 / 64
FINEST_UNIT = 1e-8  # the least deviation that a real can have
OUTPUTS_AT_ONCE = 2**19  # more would leave the processor's cache


def listed(steps: Steps) -> Steps:
    """Return the real transitions as a flat batch, with images pooled."""
    return steps.pooled()[steps.valid]


class Estimator(nn.Module):
    """A network from an observation and an action to `outputs` numbers.

    They start at zero, or at random values whose size grows with `doubt`.
    """

    def __init__(self, inputs: Shape, outputs: int, layers: int = 2, doubt: float = 0.0) -> None:
        super().__init__()
        self.trunk, self.head = InputEncoder(inputs, WIDTH), mlp(*[WIDTH] * layers, outputs)
        for parameter in self.head[-1].parameters():
            parameter.detach().mul_(doubt)

    def forward(self, steps: Steps) -> Tensor:
        return self.head(self.trunk(steps.obs.beside(steps.action))).float()

    def adapt(self, steps: Steps) -> None:
        if steps.obs.reals.size or steps.action.reals.size:
            self.trunk.adapt(steps.obs.beside(steps.action))


class NeuralModel(Model[Steps]):
    """What world models with a network share. They predict images as coarse grids of reals."""

    saved: ClassVar[tuple[str, ...]] = ("network", "optimiser", "first_weights", "reader", "rng")

    def __init__(
        self, network: nn.Module, reader: Reader, rng: np.random.Generator, device: torch.device
    ) -> None:
        self.network, self.reader, self.device = network.to(device), reader, device
        self.rng = np.random.default_rng(rng.integers(2**63))
        self.optimiser = Adam(self.network.parameters(), RATE, max_norm=100.0)
        self.first_weights = self.optimiser.values.clone()

    def outcomes(self, data: Steps) -> Components:
        return data.next_obs.pooled().flat()

    def size_bits(self) -> float:
        """The length of a code for the weights' changes; a seed gives their first values."""
        return self._coded()[1]

    def decoded(self) -> tuple[Self, float]:
        """Return the model that the code of `size_bits` describes, and that code's length."""
        weights, bits = self._coded()
        model = self.snapshot()
        model.optimiser.values.copy_(weights)
        return model, bits

    def operations(self, steps: int) -> int:
        """The multiply-adds that it takes to set up the changed weights and predict `steps`."""
        changed = torch.count_nonzero(self.optimiser.values - self.first_weights)
        return int(changed) + steps * len(self.first_weights)

    def snapshot(self) -> Self:
        return deepcopy(self, {id(self.first_weights): self.first_weights})

    def _coded(self) -> tuple[Tensor, float]:
        changes = (self.optimiser.values - self.first_weights).cpu().numpy()
        bits, start = 0.0, 0
        for parameter in self.optimiser.parameters:
            part = changes[start : start + parameter.numel()]
            rounded, length = coded(part.reshape(parameter.shape), WEIGHT_STEP)
            part[:], bits, start = rounded.ravel(), bits + length, start + len(part)
        return self.first_weights + self.first_weights.new_tensor(changes), bits


class NextStepModel(NeuralModel):
    """Predicts the next observation from this one and the action."""

    network: Estimator

    def __init__(
        self,
        observations: Shape,
        actions: Shape,
        rng: np.random.Generator,
        device: torch.device | str = "cpu",
        layers: int = 2,
        doubt: float = 0.0,
    ) -> None:
        reader = Reader(observations.pooled())
        with seeded(rng):
            network = Estimator(observations.pooled() + actions, reader.width, layers, doubt)
        super().__init__(network, reader, rng, torch.device(device))

    def predict(self, batch: Steps) -> Prediction:
        """Predict a batch as `listed` gives it."""
        return self.reader.read(self.network(batch), batch.obs)

    @torch.no_grad()
    def distribution(self, data: Steps, state: Any = None) -> tuple[Prediction, None]:
        return self.predict(data.pooled()[np.ones_like(data.valid)]), None

    def bits(self, data: Steps) -> np.ndarray:
        return self.measure(data, lambda batch: self.predict(batch).bits(batch.next_obs))

    def steady_bits(self, data: Steps) -> np.ndarray:
        """Like `bits`, with reals at one fixed precision, so that they compare across `adapt`."""
        return self.bits(data) + np.log2(self.reader.values.deviation / FINEST_UNIT).sum()

    @torch.no_grad()
    def measure(self, data: Steps, figure: Callable[[Steps], Any]) -> np.ndarray:
        """Return a figure of each step, and 0 for fillers. `figure` is given small flat batches."""
        batch, rows = listed(data), max(OUTPUTS_AT_ONCE // (self.reader.width + WIDTH), 1)
        found = np.zeros(len(batch.valid))
        batch = batch.to(self.device)
        for start in range(0, len(found), rows):
            found[start : start + rows] = to_numpy(figure(batch[start : start + rows]))
        figures = np.zeros(data.valid.shape)
        figures[data.valid] = found
        return figures

    def learn(self, data: Steps) -> None:
        batch = listed(data)
        self.adapt(batch)
        self.train(batch)

    def adapt(self, batch: Steps) -> None:
        """Refit the units of the reals. Bits are comparable only under the same units."""
        self.network.adapt(batch)
        self.reader.adapt(batch.obs, batch.next_obs)

    @torch.enable_grad()
    def train(self, batch: Steps) -> None:
        """Make one pass over a batch as `listed` gives it."""
        for part in self.minibatches(batch):
            with fast_precision(self.device):
                outputs = self.network(part)
            nats = self.reader.read(outputs, part.obs).nats(part.next_obs)
            self.optimiser.minimise(nats.sum(1).mean())

    def minibatches(self, batch: Steps) -> Iterator[Steps]:
        """Yield the batch in shuffled parts, placed on the device."""
        order, batch = self.rng.permutation(len(batch.valid)), batch.to(self.device)
        if len(order):
            parts = np.array_split(order, -(-len(order) // BATCH))
            yield from (batch[rows] for rows in placed_together(parts, self.device))
