"""The Bayes-optimal explorer of 2011: it plans for the information that it expects to gain."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from agog.agents.base import Setup
from agog.agents.collector import Collector
from agog.agents.tabular.beliefs import expected_gain, sweep
from agog.agents.tabular.tables import TableAgent, act
from agog.checkpoint import Array, confirm
from agog.models.dirichlet import TOTAL, DirichletModel, Numbering
from agog.settings import setting
from agog.steps import Steps

FIRST_SWEEPS = 1000
BONUS_RATE = 0.1


@dataclass(frozen=True)
class Settings:
    num_envs: int = setting(16, low=1)
    rollout: int = setting(2, low=1)
    discount: float = setting(0.995, high=1)
    prior: float = setting(1.0, low=1e-9)
    sweeps: int = setting(10, low=1)
    gain_weight: float = 0.01  # of the largest reward so far, for one nat


class Planner(TableAgent):
    """Acts greedily on the task's mean reward, the recent bonus and the expected gain.

    Nothing follows a step that terminates its episode.
    """

    Settings = Settings
    saved = ("model", "values", "gains", "rewards", "bonuses", "peak", "cells_seen", "onward")

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        numbering = self.numbering
        self.model = DirichletModel(numbering, self.settings.prior)
        self.each_prior = self.settings.prior / numbering.states
        self.gains = np.full(numbering.pairs, expected_gain(self.model.counts[0], self.each_prior))
        self.rewards, self.bonuses = np.zeros(numbering.pairs), np.zeros(numbering.pairs)
        self.peak = 0.0
        # The sorted cells of the model after which an episode has gone on, and how often it has.
        self.cells_seen, self.onward = np.zeros(0, np.int64), np.zeros(0)
        self.values = np.zeros((numbering.states, numbering.choices))
        self._plan(FIRST_SWEEPS)

    @classmethod
    def cells(cls, numbering: Numbering) -> int:
        return numbering.pairs * numbering.states

    def step(self, collector: Collector) -> None:
        collector.step(
            act(self.numbering, self.values, collector.obs, np.zeros(collector.num_envs), self.rng)
        )

    def learn(self, steps: Steps, bonus: np.ndarray) -> None:
        self.model.learn(steps)
        pairs = self.numbering.pair(steps)
        for pair in set(pairs.tolist()):
            self.gains[pair] = expected_gain(self.model.counts[pair], self.each_prior)
        np.add.at(self.rewards, pairs, steps.reward)
        self.bonuses[pairs] += BONUS_RATE * (bonus - self.bonuses[pairs])
        self.peak = max(self.peak, float(np.abs(steps.reward).max(initial=0)))

        cells = (pairs * self.numbering.states + self.model.outcomes(steps))[~steps.terminated]
        new = np.unique(cells[~np.isin(cells, self.cells_seen, kind="sort")])
        if len(new):
            places = np.searchsorted(self.cells_seen, new)
            self.cells_seen = np.insert(self.cells_seen, places, new)
            self.onward = np.insert(self.onward, places, 0)
        np.add.at(self.onward, np.searchsorted(self.cells_seen, cells), 1)
        self._plan(self.settings.sweeps)

    def task_values(self) -> np.ndarray:
        values = np.zeros_like(self.values)
        self._solve(values, 0.0, FIRST_SWEEPS)
        return values

    def saved_forms(self) -> dict[str, Any]:
        return {"cells_seen": Array(np.int64, None, high=self.cells(self.numbering) - 1)}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        confirm(len(self.onward) == len(self.cells_seen), "lacks the counts of some cells")

    def _plan(self, sweeps: int) -> None:
        weight = self.settings.gain_weight * (self.peak or 1.0)
        self._solve(self.values, weight * self.gains + self.bonuses, sweeps)

    def _solve(self, values: np.ndarray, extra_reward: np.ndarray | float, sweeps: int) -> None:
        mass = self.model.summaries[:, TOTAL] + self.settings.prior
        pairs, outcomes = np.divmod(self.cells_seen, self.numbering.states)
        beliefs = self.each_prior / mass, pairs, outcomes, self.onward / mass[pairs]
        sweep(values, self.rewards / mass + extra_reward, *beliefs, self.settings.discount, sweeps)
