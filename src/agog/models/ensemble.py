"""Several world models, whose differences show what is still unknown."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from agog.models.base import Model
from agog.models.next_step import NextStepModel, listed
from agog.models.prediction import Prediction
from agog.spaces.components import Components, Shape
from agog.steps import Steps

DOUBT = 2.0  # members must disagree about what none of them has seen


@dataclass(frozen=True)
class Mixture:
    """Equal parts of several predictions."""

    members: list[Prediction]

    def bits(self, outcomes: Components) -> np.ndarray:
        return _mixed([member.bits(outcomes) for member in self.members])

    def sample(self, rng: np.random.Generator) -> Components:
        drawn = Components.concatenate([member.sample(rng) for member in self.members])
        rows = len(drawn) // len(self.members)
        return drawn[rng.integers(len(self.members), size=rows) * rows + np.arange(rows)]


class Ensemble(Model[Steps]):
    """Next-step models with their own first weights, each trained on its own resampling."""

    saved = ("members",)

    def __init__(
        self,
        observations: Shape,
        actions: Shape,
        rng: np.random.Generator,
        device: torch.device | str = "cpu",
        size: int = 3,
    ) -> None:
        self.members = [
            NextStepModel(observations, actions, rng, device, doubt=DOUBT) for _ in range(size)
        ]

    def distribution(self, data: Steps, state: Any = None) -> tuple[Mixture, None]:
        return Mixture([member.distribution(data)[0] for member in self.members]), None

    def outcomes(self, data: Steps) -> Components:
        return self.members[0].outcomes(data)

    def bits(self, data: Steps) -> np.ndarray:
        return _mixed([member.bits(data) for member in self.members])

    def learn(self, data: Steps) -> None:
        batch = listed(data)
        rows = len(batch.valid)
        for member in self.members if rows else ():
            member.adapt(batch)
            member.train(batch[member.rng.integers(rows, size=rows)])

    def size_bits(self) -> float:
        return sum(member.size_bits() for member in self.members)


def _mixed(bits: list[np.ndarray]) -> np.ndarray:
    return math.log2(len(bits)) - np.logaddexp2.reduce(-np.array(bits))
