"""Minibatch training, shared by the encoders and networks of the modern rewards."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.nets import Adam, fast_precision
from agog.settings import setting


@dataclass(frozen=True)
class Training:
    """The size of a code, and how it is trained at each update."""

    width: int = setting(128, low=2, high=4096)
    learning_rate: float = 1e-3
    batch: int = setting(256, low=1)
    epochs: int = setting(1, low=1)


class Fitter(Stateful):
    """Owns some networks: moves them to the device, trains them and saves them."""

    saved = ("networks", "optimiser")

    def __init__(
        self,
        networks: list[nn.Module],
        training: Training,
        rng: np.random.Generator,
        device: torch.device,
        max_norm: float = float("inf"),
    ) -> None:
        self.training, self.rng, self.device = training, rng, device
        self.networks = nn.ModuleList(networks).to(device)
        self.optimiser = Adam(self.networks.parameters(), training.learning_rate, max_norm)

    def minibatches(self, count: int, run: int = 1) -> Iterator[np.ndarray]:
        """Yield the rows of each minibatch of each epoch, shuffled in runs of `run` neighbours."""
        batches = max(1, round(count / self.training.batch))
        for _ in range(self.training.epochs):
            order = self.rng.permutation(np.arange(0, count, run))[:, None] + np.arange(run)
            yield from np.array_split(order[order < count], batches)

    def fit(
        self,
        count: int,
        loss: Callable[[np.ndarray], Tensor],
        after_step: Callable[[], object] = lambda: None,
    ) -> float:
        """Minimise `loss(rows)` over minibatches of `count` rows. Returns its last value."""
        for rows in self.minibatches(count):
            with fast_precision(self.device):
                value = loss(rows)
            self.optimiser.minimise(value)
            after_step()
        return value.item()
