"""Minibatch training, shared by the encoders and networks of the rewards."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.nets import Adam, fast_precision
from agog.settings import setting
from agog.util.placement import placed_together

# From a minibatch's rows to all the indices that its loss needs.
Indexer = Callable[[np.ndarray], tuple[np.ndarray, ...]]


def _rows(rows: np.ndarray) -> tuple[np.ndarray]:
    return (rows,)


def run_epoch(
    optimiser: Adam,
    loss: Callable[..., Tensor],
    minibatches: Iterable[tuple[np.ndarray, ...]],
    after_step: Callable[[], object] = lambda: None,
) -> float:
    """Take a step down `loss(*indices)` for each minibatch's indices. Returns the last loss.

    The indices of the whole epoch go to the device at once.
    """
    device = optimiser.values.device
    columns = [placed_together(column, device) for column in zip(*minibatches, strict=True)]
    with torch.enable_grad():
        for indices in zip(*columns, strict=True):
            optimiser.minimise(value := loss(*indices))
            after_step()
    return value.item()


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

    def fit(
        self,
        count: int,
        loss: Callable[..., Tensor],
        after_step: Callable[[], object] = lambda: None,
        plan: Indexer = _rows,
        run: int = 1,
    ) -> float:
        """Minimise `loss(*plan(rows))` over minibatches of `count` rows. Returns its last value.

        The rows are shuffled in runs of `run` neighbours.
        """
        batches, loss = (
            max(1, round(count / self.training.batch)),
            fast_precision(self.device)(loss),
        )
        for _ in range(self.training.epochs):
            order = self.rng.permutation(np.arange(0, count, run))[:, None] + np.arange(run)
            minibatches = map(plan, np.array_split(order[order < count], batches))
            last = run_epoch(self.optimiser, loss, minibatches, after_step)
        return last
