"""A code in which distance means steps apart."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.encoders.custom import CustomEncoder, input_layer
from agog.encoders.fitting import run_epoch
from agog.encoders.pairs import later_pairs
from agog.nets import Adam, fast_precision, mlp, seeded
from agog.nets.fused_mlp import FusedMLP
from agog.spaces.components import Components, Shape
from agog.steps import Steps
from agog.util.sizing import sample_rows

WIDTH = 32
HIDDEN = 128
BATCH = 256
DISCOUNT = 0.95  # of the geometric offset between a pair
TRANSITIONS_PER_BATCH = 1024


class TemporalEmbedding(Stateful):
    """Trained to tell an observation's near future from other observations."""

    saved = ("network", "optimiser")

    def __init__(
        self,
        shape: Shape,
        rng: np.random.Generator,
        device: torch.device,
        encoder: CustomEncoder | None = None,
    ) -> None:
        self.rng, self.device = rng, device
        self.batch = sample_rows(shape.width + shape.pixels, BATCH)
        with seeded(rng):
            self.trunk, self.head = input_layer(shape, HIDDEN, encoder), mlp(HIDDEN, WIDTH)
        self.network = nn.ModuleList([self.trunk, self.head]).to(device)
        self.fused_mlp = None if encoder else FusedMLP(self.trunk, self.head)
        self.optimiser = Adam(self.network.parameters(), 1e-3)

    def encode(self, batch: Components, kept: np.ndarray | None = None) -> np.ndarray:
        """Return the codes of a flat batch, [batch, WIDTH]."""
        with torch.inference_mode():
            return self._codes(batch, kept).cpu().numpy()

    def learn(self, steps: Steps, kept: np.ndarray | None = None) -> float:
        """Train on a block. Returns the last loss."""
        batches = -(-int(steps.valid.sum()) // TRANSITIONS_PER_BATCH)
        # Blocks of large pictures are short, and more pairs than steps would only cost memory.
        batch = min(self.batch, steps.valid.size) if steps.obs.images else self.batch
        starts, ends = later_pairs(steps, batches * batch, DISCOUNT, self.rng)
        both = Components.concatenate([steps.obs.flat()[starts], steps.next_obs.flat()[ends]])
        self.trunk.adapt(both[len(starts) :])
        both = both.to(self.device)

        def loss(rows: Any) -> Tensor:
            with fast_precision(self.device):
                codes = self._codes(both[rows], kept)
            return _contrastive_loss(*codes.chunk(2))

        parts = np.array_split(np.arange(len(both)).reshape(2, -1), batches, 1)
        return run_epoch(self.optimiser, loss, [(part.ravel(),) for part in parts])

    def _codes(self, batch: Components, kept: np.ndarray | None) -> Tensor:
        if self.fused_mlp is not None:
            return self.fused_mlp(batch, kept)
        return self.head(self.trunk(batch, kept))


def _contrastive_loss(earlier: Tensor, later: Tensor) -> Tensor:
    # Minus half the squared distance, less a term that is constant along each row.
    logits = torch.addmm(-0.5 * later.square().sum(1), earlier, later.T)
    return nn.functional.cross_entropy(logits, torch.arange(len(logits), device=logits.device))
