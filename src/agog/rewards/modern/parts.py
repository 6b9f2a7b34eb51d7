"""What several recipes share."""

from typing import Any, ClassVar

import numpy as np

from agog.encoders.dynamics import InverseFeatures
from agog.encoders.fitting import Training
from agog.rewards.base import Context, Reward
from agog.steps import Steps


class Episodic(Reward):
    """A reward that depends on the order of the steps throughout, so a replayed one gets none."""

    def score_replayed(self, steps: Steps) -> np.ndarray:
        return np.zeros(steps.valid.shape)


class OnInverseFeatures(Reward):
    """A reward that scores in the code of an inverse model."""

    Settings: ClassVar[type] = Training
    saved: ClassVar[tuple[str, ...]] = ("features",)
    loss_weights = 1.0, 0.0  # inverse, forward

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.features = InverseFeatures(
            context.observations,
            context.actions,
            context.settings,
            context.rng,
            context.device,
            *self.loss_weights,
            encoder=context.encoder,
        )

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        return {"action_error": self.features.learn(steps)}
