"""Novelty as the error in imitating a fixed random network."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.encoders.embedding import Embedding, real
from agog.encoders.fitting import Fitter, Training
from agog.nets import fast_precision, seeded
from agog.rewards.base import Context, Reward
from agog.rewards.modern.parts import Episodic
from agog.spaces.components import Components
from agog.steps import Steps


class RND(Reward):
    """Random network distillation (Burda et al., 2019): r = ‖g(s′) − g₀(s′)‖²."""

    Settings = Training
    saved = ("fitter",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        with seeded(self.rng):
            self.predictor, self.target = (
                Embedding(context.observations, self.settings.width, encoder=context.encoder)
                for _ in range(2)
            )
        self.target.requires_grad_(False)
        self.fitter = Fitter([self.predictor, self.target], self.settings, self.rng, context.device)

    def error(self, batch: Components) -> np.ndarray:
        """The squared error for each observation."""
        batch = batch.to(self.fitter.device)
        gap = self.predictor.encode(batch).sub_(self.target.encode(batch))
        return gap.square_().sum(-1).cpu().numpy()

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        return self.error(steps.next_obs)

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        seen = real(steps).next_obs
        self.predictor.adapt(seen, self.target)
        seen = seen.to(self.fitter.device)
        with fast_precision(self.fitter.device):
            targets = self.target.encode(seen)

        def loss(rows: Any) -> Tensor:
            wanted = targets.index_select(0, torch.as_tensor(rows))
            return nn.functional.mse_loss(self.predictor(seen[rows]), wanted)

        return {"distillation_loss": self.fitter.fit(len(seen), loss)}


class NovelD(Episodic, RND):
    """NovelD (Zhang et al., 2021): r = max(n(s′) − n(s) / 2, 0) on an episode's first sight of s′.

    n is the norm of RND's error.
    """

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        intrinsic, new = np.zeros(steps.valid.shape), steps.valid & (steps.visits == 0)
        before, after = (np.sqrt(self.error(side[new])) for side in (steps.obs, steps.next_obs))
        intrinsic[new] = np.maximum(after - 0.5 * before, 0)
        return intrinsic
