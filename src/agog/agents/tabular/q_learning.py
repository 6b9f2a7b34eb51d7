"""Tabular Q-learning (Watkins, 1989), the learner of the curiosity papers of 1991 and 1995."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from agog.agents.base import Setup
from agog.agents.collector import Collector
from agog.agents.tabular.tables import TableAgent, act
from agog.settings import setting
from agog.steps import Steps
from agog.util.q_update import q_update


@dataclass(frozen=True)
class Settings:
    num_envs: int = setting(16, low=1)
    rollout: int = setting(8, low=1)
    learning_rate: float = setting(0.5, high=1)
    discount: float = setting(0.99, high=1)
    epsilon: float = setting(0.3, high=1)
    patience: float = setting(50.0, low=1e-9)  # visits before the rate and ε begin to fall


class QLearning(TableAgent):
    """Acts on the task's reward plus the bonus, and learns a second table for the task alone."""

    Settings = Settings
    saved = ("values", "visits")

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.visits = np.zeros((self.numbering.states, self.numbering.choices))
        self.values = np.zeros((2, *self.visits.shape))

    def step(self, collector: Collector) -> None:
        visits = self.visits[self.numbering.state(collector.obs)].mean(1)
        epsilons = self.settings.epsilon / np.sqrt(1 + visits / self.settings.patience)
        collector.step(act(self.numbering, self.values[0], collector.obs, epsilons, self.rng))

    def learn(self, steps: Steps, bonus: np.ndarray) -> None:
        numbering, settings = self.numbering, self.settings
        _learn(
            self.values,
            self.visits,
            numbering.state(steps.obs),
            numbering.choice(steps.action),
            np.stack([steps.reward + bonus, steps.reward]),
            numbering.state(steps.next_obs),
            settings.discount * ~steps.terminated,
            settings.learning_rate,
            settings.patience,
        )

    def task_values(self) -> np.ndarray:
        return self.values[1]


@njit(cache=True)
def _learn(
    values: np.ndarray,
    visits: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    next_states: np.ndarray,
    discounts: np.ndarray,
    first_rate: float,
    patience: float,
) -> None:
    for at in range(len(states) - 1, -1, -1):  # backwards, so that news travels along a path
        state, action = states[at], actions[at]
        rate = first_rate / (1 + visits[state, action] / patience) ** 0.7
        visits[state, action] += 1
        for table in range(len(values)):
            reward, discount = rewards[table, at], discounts[at]
            q_update(values[table], state, action, reward, next_states[at], rate, discount)
