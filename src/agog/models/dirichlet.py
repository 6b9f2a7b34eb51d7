"""A world model of counts: how often each state and action led to each next state."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from agog.models.base import Categorical, Model
from agog.spaces.components import Components, Shape
from agog.steps import Steps

# The columns of a row's summary: its count, its distinct outcomes, and Σ α ln α less the prior's.
TOTAL, DISTINCT, LOG_SUM = range(3)


@dataclass(frozen=True)
class Numbering:
    """Numbers the states and actions of a world whose components are all categories."""

    observations: Shape
    actions: Shape

    @property
    def exists(self) -> bool:
        both = self.observations + self.actions
        return not (both.reals or both.images)

    @property
    def states(self) -> int:
        return math.prod(self.observations.sizes)

    @property
    def choices(self) -> int:
        return math.prod(self.actions.sizes)

    @property
    def pairs(self) -> int:
        return self.states * self.choices

    def state(self, obs: Components) -> np.ndarray:
        return _number(obs, self.observations)

    def choice(self, action: Components) -> np.ndarray:
        return _number(action, self.actions)

    def pair(self, steps: Steps) -> np.ndarray:
        return self.state(steps.obs) * self.choices + self.choice(steps.action)

    def action(self, choices: np.ndarray) -> Components:
        """The inverse of `choice`."""
        categories = np.stack(np.unravel_index(choices, self.actions.sizes), -1)
        return Components(categories.astype(np.int32), np.zeros((*choices.shape, 0)))


def _number(batch: Components, shape: Shape) -> np.ndarray:
    number = batch.categories[..., 0].astype(np.int64)
    for column, size in enumerate(shape.sizes[1:], 1):
        number = number * size + batch.categories[..., column]
    return number


class DirichletModel(Model[Steps]):
    """Predicts next states, by their numbers, from counts plus a flat prior.

    Args:
        numbering: The world's states and actions.
        prior: The count that each pair starts with, shared equally among the next states.
    """

    saved = ("counts", "summaries")

    def __init__(self, numbering: Numbering, prior: float = 1.0) -> None:
        self.numbering, self.prior = numbering, prior
        self.counts = np.zeros((numbering.pairs, numbering.states), np.uint32)
        self.summaries = np.zeros((numbering.pairs, 3))

    def distribution(self, data: Steps, state: Any = None) -> tuple[Categorical, None]:
        weights = self.counts[self.numbering.pair(data)] + self.prior / self.numbering.states
        return Categorical(weights / weights.sum(-1, keepdims=True)), None

    def outcomes(self, data: Steps) -> np.ndarray:
        return self.numbering.state(data.next_obs)

    def bits(self, data: Steps) -> np.ndarray:
        pairs = self.numbering.pair(data)
        weights = self.counts[pairs, self.outcomes(data)] + self.prior / self.numbering.states
        return np.log2((self.summaries[pairs, TOTAL] + self.prior) / weights)

    def learn(self, data: Steps) -> None:
        pairs, outcomes = self.numbering.pair(data)[data.valid], self.outcomes(data)[data.valid]
        _count_all(self.counts, self.summaries, pairs, outcomes, self.prior)

    def size_bits(self) -> float:
        tried = self.summaries[self.summaries[:, TOTAL] > 0]
        return float(row_bits(tried[:, TOTAL], tried[:, DISTINCT], self.numbering.states).sum())


@njit(cache=True)
def row_bits(total: Any, distinct: Any, outcomes: int) -> Any:
    """A row's size: it names each outcome seen, and gives their shares to within 1/√count."""
    return distinct * np.log2(outcomes) + (distinct - 1) / 2 * np.log2(total)


@njit(inline="always")
def log_sum_step(weight: float) -> float:
    """How far α ln α rises when α goes up by one."""
    return math.log(weight + 1) + (weight * math.log1p(1 / weight) if weight > 0 else 0.0)


@njit(inline="always")
def summarise(summaries: np.ndarray, row: int, seen: float, each_prior: float) -> None:
    """Add to a row's summary one more of an outcome that it had `seen` times before."""
    summaries[row, TOTAL] += 1
    summaries[row, DISTINCT] += seen == 0
    summaries[row, LOG_SUM] += log_sum_step(seen + each_prior)


@njit(cache=True, nogil=True)
def _count_all(
    counts: np.ndarray, summaries: np.ndarray, pairs: np.ndarray, outcomes: np.ndarray, prior: float
) -> None:
    for at in range(len(pairs)):
        summarise(summaries, pairs[at], counts[pairs[at], outcomes[at]], prior / counts.shape[1])
        counts[pairs[at], outcomes[at]] += 1
