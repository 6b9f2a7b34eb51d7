"""A learned one-way distance in steps, as ETD uses it (Jiang et al., 2025)."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.encoders.custom import CustomEncoder
from agog.encoders.embedding import Embedding, real
from agog.encoders.fitting import Fitter, Training
from agog.encoders.pairs import later_pairs
from agog.nets import seeded
from agog.spaces.components import Components, Shape
from agog.steps import Steps

DISCOUNT = 0.99  # of the geometric offset between a pair


class Quasimetric(Stateful):
    """Trained so that `c(y) − d(x, y)` tells an observation's future from other observations."""

    saved = ("fitter",)

    def __init__(
        self,
        shape: Shape,
        training: Training,
        rng: np.random.Generator,
        device: torch.device,
        encoder: CustomEncoder | None = None,
    ) -> None:
        self.rng, self.training = rng, training
        with seeded(rng):
            # The last output is c.
            self.embedding = Embedding(shape, training.width + 1, norm=True, encoder=encoder)
        self.fitter = Fitter([self.embedding], training, rng, device, max_norm=0.5)

    def encode(self, batch: Components) -> np.ndarray:
        """Return the codes, [..., width]."""
        return self.embedding.encode(batch)[..., :-1].contiguous().cpu().numpy()

    def learn(self, steps: Steps) -> float:
        """Train on a block. Returns the last loss."""
        count = int(steps.valid.sum())
        self.embedding.adapt(real(steps).next_obs)

        obs, next_obs = (side.flat().to(self.fitter.device) for side in (steps.obs, steps.next_obs))

        def plan(rows: np.ndarray) -> tuple[np.ndarray, ...]:
            return later_pairs(steps, len(rows), DISCOUNT, self.rng)

        def loss(starts: Any, ends: Any) -> Tensor:
            pairs = Components.concatenate([obs[starts], next_obs[ends]])
            earlier, later = self.embedding(pairs).float().chunk(2)
            with torch.autocast("cpu", enabled=False):
                logits = later[:, -1] - distances(earlier[:, :-1], later[:, :-1])
            labels = torch.arange(len(logits), device=logits.device)
            by_column = -logits.log_softmax(0).diagonal().mean()
            return (nn.functional.cross_entropy(logits, labels) + by_column) / 2

        return self.fitter.fit(count, loss, plan=plan)


def distances(x: Tensor, y: Tensor) -> Tensor:
    """d(x, y) = max relu(p(x) − p(y)) + ‖q(x) − q(y)‖ for all pairs; p, q are a code's halves."""
    half = x.shape[1] // 2
    p_x, p_y = x[:, :half].contiguous(), y[:, :half].T.contiguous()
    # Only the largest gap has a gradient, so a CPU need not build the array of all gaps.
    if x.is_cpu:
        index = torch.from_numpy(_largest_gaps(p_x.detach().numpy(), p_y.detach().numpy()))
    else:
        index = (p_x.detach()[:, :, None] - p_y.detach()).argmax(1)
    q_x, q_y = x[:, half:], y[:, half:]
    squared = torch.addmm(q_x.square().sum(1, True) + q_y.square().sum(1), q_x, q_y.T, alpha=-2)
    return (p_x.gather(1, index) - p_y.gather(0, index)).relu() + squared.clamp(min=1e-6).sqrt()


@njit(cache=True, nogil=True, fastmath=True)
def _largest_gaps(x: np.ndarray, y_by_column: np.ndarray) -> np.ndarray:
    count = y_by_column.shape[1]
    out = np.empty((len(x), count), np.int64)
    best, place = np.empty(count, np.float32), np.empty(count, np.int32)
    for row in range(len(x)):
        best[:], place[:] = -1e30, 0
        for at in range(x.shape[1]):
            value, index = x[row, at], np.int32(at)
            for other in range(count):
                gap = value - y_by_column[at, other]
                place[other] = index if gap > best[other] else place[other]
                best[other] = max(gap, best[other])
        for other in range(count):
            out[row, other] = place[other]
    return out
