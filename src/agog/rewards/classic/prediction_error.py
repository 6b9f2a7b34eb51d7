"""Adversarial curiosity (Schmidhuber, 1990): the pay is the world model's squared error."""

from typing import Any

import numpy as np

from agog.models.next_step import NextStepModel
from agog.rewards.base import Context, Reward
from agog.rewards.classic.forms import TwoForms
from agog.rewards.classic.reliability import ERROR, ReliabilityTable
from agog.steps import Steps


class ErrorTable(ReliabilityTable):
    def measure(self) -> tuple[int, bool]:
        return ERROR, False


class ErrorNetwork(Reward):
    saved = ("model",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.model = NextStepModel(context.observations, context.actions, self.rng, context.device)

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        model = self.model
        return model.measure(
            steps, lambda batch: model.predict(batch).errors(batch.next_obs).sum(1)
        )

    def bits(self, steps: Steps) -> np.ndarray:
        return self.model.steady_bits(steps)

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        self.model.learn(steps)
        return {}


class PredictionError(TwoForms):
    """Whatever the model masters stops paying. Noise pays for ever."""

    table, network = ErrorTable, ErrorNetwork
