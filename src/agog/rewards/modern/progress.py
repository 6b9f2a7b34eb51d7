"""Rewards for a next-observation model's improvement. Images are predicted as coarse grids."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from agog.encoders.dense import Dense
from agog.encoders.embedding import Embedding, real
from agog.encoders.fitting import Fitter, Training
from agog.nets import seeded
from agog.rewards.base import Context, Reward
from agog.settings import setting
from agog.spaces.components import Components
from agog.steps import Steps


@dataclass(frozen=True)
class _Settings:
    learning_rate: float = 1e-3
    batch: int = setting(256, low=1)
    epochs: int = setting(1, low=1)


class _OnNextObservation(Reward):
    """Holds a model that predicts s′ from s and a, by least squares."""

    Settings: ClassVar[type] = _Settings
    saved: ClassVar[tuple[str, ...]] = ("fitter", "targets")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        settings = self.settings
        self.training = Training(0, settings.learning_rate, settings.batch, settings.epochs)
        self.inputs = context.observations + context.actions
        self.targets = Dense(context.observations.pooled(), context.device)
        with seeded(self.rng):
            self.model = Embedding(self.inputs, self.targets.width, encoder=context.encoder)
        self.fitter = Fitter([self.model], self.training, self.rng, context.device)

    def pairs(self, steps: Steps) -> tuple[Components, Tensor]:
        return steps.obs.beside(steps.action), self.targets.encode(steps.next_obs.pooled())

    def adapted_pairs(self, steps: Steps, twin: Embedding) -> tuple[Components, Tensor]:
        """Update the statistics, `twin`'s too, and return the pairs of the real transitions."""
        steps = real(steps)
        self.targets.adapt(steps.next_obs.pooled())
        inputs, targets = self.pairs(steps)
        self.model.adapt(inputs, twin)
        return inputs.to(targets.device), targets

    def fit(self, inputs: Components, targets: Tensor) -> float:
        def loss(rows: np.ndarray) -> Tensor:
            return nn.functional.mse_loss(self.model(inputs[rows]), targets[rows])

        return self.fitter.fit(len(inputs), loss, self.after_step)

    def after_step(self) -> None:
        """Called after each gradient step of the model."""


def _error(model: Embedding, inputs: Components, targets: Tensor) -> Tensor:
    return model.encode(inputs).sub_(targets).square_().mean(-1)


class LPM(_OnNextObservation):
    """Learning progress monitoring (Hou et al., 2025): r = g(s, a) − ε.

    ε is the model's log error, and g is a second network that learned what ε was before the last
    update. Its queue is the steps of that update, so nothing is paid before the first.
    """

    saved = ("expectation", "level")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        with seeded(self.rng):
            self.expected = Embedding(self.inputs, 1, encoder=context.encoder)
        self.expectation = Fitter([self.expected], self.training, self.rng, context.device)
        self.level: float | None = None  # g's bias, which is solved for rather than learned

    def log_error(self, inputs: Components, targets: Tensor) -> Tensor:
        return _error(self.model, inputs, targets).add_(1e-8).log_()

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        if self.level is None:
            return np.zeros(steps.valid.shape)
        inputs, targets = self.pairs(steps)
        inputs = inputs.to(targets.device)
        expected = self.level + self.expected.encode(inputs)[..., 0]
        return (expected - self.log_error(inputs, targets)).cpu().numpy()

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        inputs, targets = self.adapted_pairs(steps, self.expected)
        errors = self.log_error(inputs, targets)
        self.level = errors.mean().item()
        errors -= self.level

        def loss(rows: np.ndarray) -> Tensor:
            return nn.functional.mse_loss(self.expected(inputs[rows])[:, 0], errors[rows])

        expectation_loss = self.expectation.fit(len(inputs), loss)
        return {"model_loss": self.fit(inputs, targets), "expectation_loss": expectation_loss}


class GammaProgress(_OnNextObservation):
    """γ-progress (Kim et al., 2020): r = the loss under a slow average of the weights, less now."""

    @dataclass(frozen=True)
    class Settings(_Settings):
        gamma: float = setting(0.9995, high=1)

    saved = ("old",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.old = deepcopy(self.model).requires_grad_(False)

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        inputs, targets = self.pairs(steps)
        pairs = inputs.to(targets.device), targets
        return (_error(self.old, *pairs) - _error(self.model, *pairs)).cpu().numpy()

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        return {"model_loss": self.fit(*self.adapted_pairs(steps, self.old))}

    def after_step(self) -> None:
        for old, new in zip(self.old.parameters(), self.model.parameters(), strict=True):
            old.lerp_(new.detach(), 1 - self.settings.gamma)
