"""A code in which distance means steps apart."""

import numpy as np
import torch
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.encoders.pairs import later_pairs
from agog.nets import Adam, InputEncoder, fast_precision, mlp, seeded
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

    def __init__(self, shape: Shape, rng: np.random.Generator, device: torch.device) -> None:
        self.rng, self.device = rng, device
        self.batch = sample_rows(shape.width, BATCH)
        with seeded(rng):
            self.trunk, self.head = InputEncoder(shape, HIDDEN), mlp(HIDDEN, WIDTH)
        self.network = nn.ModuleList([self.trunk, self.head]).to(device)
        self.fused_mlp = FusedMLP(self.trunk, self.head)
        self.optimiser = Adam(self.network.parameters(), 1e-3)

    def encode(self, batch: Components, kept: np.ndarray | None = None) -> np.ndarray:
        """Return the codes of a flat batch, [batch, WIDTH]."""
        with torch.inference_mode():
            return self.fused_mlp(batch, kept).cpu().numpy()

    def learn(self, steps: Steps, kept: np.ndarray | None = None) -> float:
        """Train on a block. Returns the last loss."""
        batches = -(-int(steps.valid.sum()) // TRANSITIONS_PER_BATCH)
        starts, ends = later_pairs(steps, batches * self.batch, DISCOUNT, self.rng)
        earlier, later = steps.obs.flat()[starts], steps.next_obs.flat()[ends]
        self.trunk.adapt(later)
        earlier, later = earlier.to(self.device), later.to(self.device)
        with torch.enable_grad():
            for start in range(0, len(later), self.batch):
                rows = slice(start, start + self.batch)
                with fast_precision(self.device):
                    both = Components.concatenate([earlier[rows], later[rows]])
                    codes = self.fused_mlp(both, kept)
                loss = _contrastive_loss(*codes.chunk(2))
                self.optimiser.minimise(loss)
        return loss.item()


def _contrastive_loss(earlier: Tensor, later: Tensor) -> Tensor:
    # Minus half the squared distance, less a term that is constant along each row.
    logits = torch.addmm(-0.5 * later.square().sum(1), earlier, later.T)
    return nn.functional.cross_entropy(logits, torch.arange(len(logits), device=logits.device))
