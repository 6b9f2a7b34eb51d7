"""Rewards from predicting the next code."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.encoders.dense import Dense
from agog.encoders.embedding import Embedding, head, real
from agog.encoders.fitting import Fitter, Training
from agog.nets import seeded
from agog.rewards.base import Context, Reward
from agog.rewards.modern.parts import Episodic, OnInverseFeatures
from agog.settings import setting
from agog.steps import Steps


class ICM(OnInverseFeatures):
    """The intrinsic curiosity module (Pathak et al., 2017): r = mean (f(φ(s), a) − φ(s′))² / 2."""

    loss_weights = 0.8, 0.2

    @torch.no_grad()
    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        before, after = self.features.embedding.encode_both(steps)
        guess = self.features.predict(before, self.features.actions.encode(steps.action))
        return 0.5 * guess.sub_(after).square_().mean(-1).cpu().numpy()


class RIDE(Episodic, OnInverseFeatures):
    """Impact-driven exploration (Raileanu and Rocktäschel, 2020): r = ‖φ(s′) − φ(s)‖ / √N(s′)."""

    loss_weights = 0.1, 10.0

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        before, after = self.features.embedding.encode_both(steps)
        return before.sub_(after).norm(dim=-1).cpu().numpy() / np.sqrt(1 + steps.visits)


class Disagreement(Reward):
    """Disagreement (Pathak et al., 2019): the variance among forward models of a random code."""

    @dataclass(frozen=True)
    class Settings(Training):
        models: int = setting(4, low=2, high=64)

    saved = ("fitter", "actions")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        settings, self.actions = self.settings, Dense(context.actions, context.device)
        with seeded(self.rng):
            self.embedding = Embedding(
                context.observations, settings.width, encoder=context.encoder
            )
            self.embedding.requires_grad_(False)
            inputs = settings.width + self.actions.width
            self.models = [head(inputs, settings.width) for _ in range(settings.models)]
        # The models share out each minibatch, so they learn from different data.
        training = replace(settings, batch=settings.batch * settings.models)
        self.fitter = Fitter([self.embedding, *self.models], training, self.rng, context.device)

    @torch.no_grad()
    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        inputs = torch.cat(
            [self.embedding.encode(steps.obs), self.actions.encode(steps.action)], -1
        )
        guesses = torch.stack([model(inputs) for model in self.models])
        spread = guesses.sub_(guesses.mean(0)).square_().mean(-1).sum(0)
        return spread.cpu().numpy() / (len(self.models) - 1)

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        flat, valid = real(steps), torch.as_tensor(steps.valid)
        self.embedding.adapt(flat.next_obs)
        self.actions.adapt(flat.action)
        before, after = (codes[valid] for codes in self.embedding.encode_both(steps))
        inputs = torch.cat([before, self.actions.encode(flat.action)], 1)

        def loss(rows: np.ndarray) -> Tensor:
            shares = zip(self.models, inputs[rows].tensor_split(len(self.models)), strict=True)
            return nn.functional.mse_loss(torch.cat([model(x) for model, x in shares]), after[rows])

        return {"forward_loss": self.fitter.fit(len(inputs), loss)}
