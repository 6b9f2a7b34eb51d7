"""Q-learning on a table, [state, action], for compiled loops to call."""

import numpy as np
from numba import njit


@njit(inline="always")
def best_value(values: np.ndarray, state: int) -> float:
    best = values[state, 0]
    for action in range(1, values.shape[1]):
        best = max(best, values[state, action])
    return best


@njit(inline="always")
def choose_action(values: np.ndarray, state: int, epsilon: float, uniform: float) -> int:
    """Choose ε-greedily, with ties broken at random. `uniform` is a draw from [0, 1)."""
    actions = values.shape[1]
    if uniform < epsilon:
        return min(int(uniform / epsilon * actions), actions - 1)
    best, ties = best_value(values, state), 0
    for action in range(actions):
        ties += values[state, action] == best
    skip = int((uniform - epsilon) / (1 - epsilon) * ties)
    chosen = 0
    for action in range(actions):
        if values[state, action] == best and skip >= 0:
            chosen, skip = action, skip - 1
    return chosen


@njit(inline="always")
def q_update(
    values: np.ndarray,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    rate: float,
    discount: float,
) -> None:
    """Q(s, a) += rate × (r + discount × max Q(s′) − Q(s, a)). At an end, pass a discount of 0."""
    target = reward + discount * best_value(values, next_state)
    values[state, action] += rate * (target - values[state, action])
