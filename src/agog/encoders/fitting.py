"""Minibatch training, shared by the encoders and networks of the modern rewards."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.nets import Adam, fast_precision
from agog.settings import setting
from agog.util.placement import placed_together

# From a minibatch's rows to all the indices that its loss needs.
RunConfig = Callable[[np.ndarray], tuple[np.ndarray, ...]]


def _rows(rows: np.ndarray) -> tuple[np.ndarray]:
    return (rows,)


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

    def minibatches(self, count: int, run: int = 1, plan: RunConfig = _rows) -> Iterator[Any]:
        """Yield each minibatch's `plan(rows)`, placed on the device an epoch at a time.

        The rows are shuffled in runs of `run` neighbours.
        """
        batches = max(1, round(count / self.training.batch))
        for _ in range(self.training.epochs):
            order = self.rng.permutation(np.arange(0, count, run))[:, None] + np.arange(run)
            columns = zip(*map(plan, np.array_split(order[order < count], batches)), strict=True)
            yield from zip(*(placed_together(c, self.device) for c in columns), strict=True)

    def fit(
        self,
        count: int,
        loss: Callable[..., Tensor],
        after_step: Callable[[], object] = lambda: None,
        plan: RunConfig = _rows,
    ) -> float:
        """Minimise `loss(*plan(rows))` over minibatches of `count` rows. Returns its last value."""
        for indices in self.minibatches(count, plan=plan):
            with fast_precision(self.device):
                value = loss(*indices)
            self.optimiser.minimise(value)
            after_step()
        return value.item()
