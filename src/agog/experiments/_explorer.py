"""A Q-learner that is paid by a table of counts, in a world given as tables."""

from dataclasses import dataclass, field

import numpy as np
from numba import njit

from agog.rewards.classic.counting import count_outcome
from agog.util.q_update import choose_action, q_update

ANYWHERE = -1  # as a successor: a state drawn uniformly
RATE, DISCOUNT = 0.5, 0.9


@dataclass
class Explorer:
    """Starts in state 0. `successors` and `rewards` are the world's, [state, action]."""

    successors: np.ndarray
    rewards: np.ndarray
    measure: int
    weight: float = 1.0
    prior: float = 0.0
    epsilon: float = 0.1
    first_value: float = 0.0
    state: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self.values = np.full(self.successors.shape, self.first_value)
        self.counts = np.zeros((self.successors.size, len(self.successors)))
        self.summaries = np.zeros((self.successors.size, 3))

    def live(self, steps: int, rng: np.random.Generator) -> float:
        """Take more steps, and return the task's reward for them."""
        tables = self.successors, self.rewards, self.values, self.counts, self.summaries
        settings = self.measure, self.weight, self.prior, self.epsilon
        self.state, earned = _live(*tables, *settings, self.state, steps, rng)
        return earned


@njit(cache=True)
def _live(
    successors: np.ndarray,
    rewards: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    summaries: np.ndarray,
    measure: int,
    weight: float,
    prior: float,
    epsilon: float,
    state: int,
    steps: int,
    rng: np.random.Generator,
) -> tuple[int, float]:
    (states, actions), earned = successors.shape, 0.0
    for _ in range(steps):
        action = choose_action(values, state, epsilon, rng.random())
        pair, reached = state * actions + action, successors[state, action]
        if reached == ANYWHERE:
            reached = int(rng.random() * states)
        gain = count_outcome(summaries, pair, counts[pair, reached], states, prior, measure)
        counts[pair, reached] += 1
        earned += rewards[state, action]
        pay = rewards[state, action] + weight * gain
        q_update(values, state, action, pay, reached, RATE, DISCOUNT)
        state = reached
    return state, earned
