"""Information gain (Storck, Hochreiter and Schmidhuber, 1995): how far a step moves the beliefs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agog.errors import AgogError
from agog.models.ensemble import Ensemble
from agog.rewards.base import Context, Reward
from agog.rewards.classic.counting import ENTROPY, KL, PROBABILITY, CountingTable
from agog.rewards.classic.forms import FormSettings, TwoForms
from agog.settings import setting
from agog.steps import Steps

MEASURES = {"kl": KL, "entropy": ENTROPY, "probability": PROBABILITY}
TINY = 1e-12


@dataclass(frozen=True)
class Settings(FormSettings):
    measure: str = setting("kl", choices=tuple(MEASURES))
    prior: float = 1.0

    def __post_init__(self) -> None:
        if self.measure == "kl" and self.prior < 1e-9:
            raise AgogError(
                "the measure 'kl' needs a prior above 0, or a new outcome pays infinity"
            )


class GainTable(CountingTable):
    def __init__(self, context: Context) -> None:
        super().__init__(context, MEASURES[context.settings.measure])


class GainNetworks(Reward):
    """Ours: an ensemble's members are equally likely hypotheses, which a step reweighs.

    Each component has its own weights, by Bayes' rule, and the pay sums over components.
    """

    saved = ("model",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.measure = MEASURES[self.settings.measure]
        self.model = Ensemble(context.observations, context.actions, self.rng, context.device)

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        return self.model.members[0].measure(steps, self._intrinsic)

    def bits(self, steps: Steps) -> np.ndarray:
        return self.model.members[0].steady_bits(steps)

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        self.model.learn(steps)
        return {}

    def _intrinsic(self, batch: Steps) -> Tensor:
        members = [member.predict(batch) for member in self.model.members]
        weights = torch.stack([-member.nats(batch.next_obs) for member in members]).softmax(0)
        groups = [len(columns) for columns in members[0].columns]
        *shares, real_shares = weights.split([*groups, batch.obs.reals.shape[1]], 2)
        means = torch.stack([member.means for member in members])
        variances = torch.stack([member.scales for member in members]).square() * math.pi**2 / 3
        intrinsic = self._real_gain(real_shares, means, variances).sum(1)
        for group, share in enumerate(shares):
            chances = torch.stack([member.logs[group] for member in members]).exp() + TINY
            intrinsic += self._gain(chances.mean(0), (share[:, :, None] * chances).sum(0)).sum(1)
        return intrinsic.clamp(min=0)

    def _gain(self, old: Tensor, new: Tensor) -> Tensor:
        if self.measure == KL:
            return (new * (new / old).log()).sum(1)
        if self.measure == ENTROPY:
            return (new * new.log() - old * old.log()).sum(1).abs()
        return (new - old).abs().sum(1)

    def _real_gain(self, shares: Tensor, means: Tensor, variances: Tensor) -> Tensor:
        """Each mixture is taken as the Gaussian with its mean and variance."""
        old_mean, new_mean = means.mean(0), (shares * means).sum(0)
        old = (variances + (means - old_mean).square()).mean(0)
        ratio = (shares * (variances + (means - new_mean).square())).sum(0) / old
        if self.measure == KL:
            return (ratio - 1 - ratio.log() + (new_mean - old_mean).square() / old) / 2
        if self.measure == ENTROPY:
            return ratio.log().abs() / 2
        # A density has no probabilities to subtract; the members' weights bound how far it moved.
        return (shares - 1 / len(shares)).abs().sum(0)


class InformationGain(TwoForms):
    """Pays for a change in the predicted distribution, so known noise pays nothing."""

    Settings = Settings
    table, network = GainTable, GainNetworks
