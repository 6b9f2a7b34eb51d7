"""Learning progress (Schmidhuber, 1991): the pay is a change in the model or its reliability."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agog.errors import AgogError
from agog.models.next_step import RATE, Estimator, NextStepModel, listed
from agog.nets import Adam, seeded
from agog.rewards.base import Context, Reward
from agog.rewards.classic import reliability
from agog.rewards.classic.forms import FormSettings, TwoForms
from agog.rewards.classic.reliability import KINDS, TOLERANCE, ReliabilityTable
from agog.settings import setting
from agog.steps import Steps


@dataclass(frozen=True)
class Settings(FormSettings):
    predicts: str = setting("auto", choices=("auto", *KINDS))
    signed: bool = False

    def kind(self, in_tables: bool) -> int:
        """A network is as slow to predict the model's changes as the model is to learn."""
        usual = "changes" if in_tables and not self.signed else "error"
        return KINDS[usual if self.predicts == "auto" else self.predicts]

    def __post_init__(self) -> None:
        if self.signed and self.predicts == "changes":
            raise AgogError("signed needs a confidence module, and 'changes' is not one")


class ProgressTable(ReliabilityTable):
    def measure(self) -> tuple[int, bool]:
        return self.settings.kind(in_tables=True), self.settings.signed


class ProgressNetworks(Reward):
    """A second network sees the model's inputs, and learns its reliability or its changes.

    A step is paid the predicted change there, or what the last update did to the reliability.
    """

    saved = ("model", "judge", "earlier", "optimiser")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.kind, shape = self.settings.kind(in_tables=False), context.observations.pooled()
        self.model = NextStepModel(shape, context.actions, self.rng, context.device)
        outputs = {
            reliability.CHANGES: sum(shape.sizes) + shape.reals,
            reliability.RIGHT_EACH: shape.width,
            reliability.EACH_ERROR: shape.width,
        }.get(self.kind, 1)
        with seeded(self.rng):
            self.judge = Estimator(shape + context.actions, outputs).to(context.device)
        self.earlier = deepcopy(self.judge)
        # Outputs near 1 suit the optimiser: much smaller ones would drown in its own jitter.
        self.unit = {reliability.CHANGES: 0.02, reliability.TOTAL_ERROR: shape.width}.get(
            self.kind, 1
        )
        self.optimiser = Adam(self.judge.parameters(), RATE)

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        return self.model.measure(steps, self._intrinsic)

    def bits(self, steps: Steps) -> np.ndarray:
        return self.model.steady_bits(steps)

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        batch = listed(steps)
        self.model.adapt(batch)
        self.judge.adapt(batch)
        before = self.model.snapshot()
        self.model.train(batch)
        self.earlier = deepcopy(self.judge)
        for part in self.model.minibatches(batch):
            loss = (
                (self.judge(part) - self._target(before, part) / self.unit).square().sum(1).mean()
            )
            self.optimiser.minimise(loss)
        return {}

    def _intrinsic(self, batch: Steps) -> Tensor:
        if self.kind == reliability.CHANGES:
            return self.unit * self.judge(batch).abs().sum(1)
        change = self.unit * (self.judge(batch) - self.earlier(batch))
        if not self.settings.signed:
            return change.abs().sum(1)
        trusts = self.kind in (reliability.RIGHT, reliability.RIGHT_EACH)
        return change.sum(1) if trusts else -change.sum(1)

    @torch.no_grad()
    def _target(self, before: NextStepModel, batch: Steps) -> Tensor:
        """The model is judged as it was before it saw these steps."""
        prediction = before.predict(batch)
        if self.kind == reliability.CHANGES:
            # A running mean, as in the table, so that the changes which noise causes cancel.
            change = self.model.predict(batch).expected() - prediction.expected()
            return torch.lerp(self.unit * self.earlier(batch), change, reliability.CHANGE_RATE)
        errors = prediction.errors(batch.next_obs)
        if self.kind == reliability.RIGHT:
            return (errors < TOLERANCE).all(1, keepdim=True).float()
        if self.kind == reliability.RIGHT_EACH:
            return (errors < TOLERANCE).float()
        return errors if self.kind == reliability.EACH_ERROR else errors.sum(1, keepdim=True)


class LearningProgress(TwoForms):
    """Noise stops paying once it is known to be noise."""

    Settings = Settings
    table, network = ProgressTable, ProgressNetworks
