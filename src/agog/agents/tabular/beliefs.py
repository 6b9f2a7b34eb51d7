"""Planning to be surprised (Sun, Gomez and Schmidhuber, 2011): the arithmetic."""

import math

import numpy as np
from numba import njit


@njit(cache=True)
def digamma(x: float) -> float:
    """ψ(x), to about ten digits, for x > 0. Compiled code cannot cache a call of SciPy's."""
    total = 0.0
    while x < 8:
        total, x = total - 1 / x, x + 1
    tail = 1 / x**2
    series = tail * (1 / 12 - tail * (1 / 120 - tail * (1 / 252 - tail / 240)))
    return total + math.log(x) - 0.5 / x - series


@njit(cache=True)
def expected_gain(counts: np.ndarray, each_prior: float) -> float:
    """What one more outcome is expected to tell about a Dirichlet's parameters, in nats."""
    mass, total, unseen = each_prior * len(counts), 0.0, len(counts)
    for count in counts:
        if count:
            weight, unseen, mass = count + each_prior, unseen - 1, mass + count
            total += weight * (digamma(weight + 1) - math.log(weight))
    if unseen:
        total += unseen * each_prior * (digamma(each_prior + 1) - math.log(each_prior))
    return total / mass - digamma(mass + 1) + math.log(mass)


@njit(cache=True, nogil=True, fastmath=True)
def sweep(
    values: np.ndarray,
    intrinsic: np.ndarray,
    spread: np.ndarray,
    pairs: np.ndarray,
    outcomes: np.ndarray,
    shares: np.ndarray,
    discount: float,
    sweeps: int,
) -> None:
    """Improve `values`, [state, action], in place, towards Q = pay + discount × E[max Q′].

    A pair leads to each of its listed outcomes with that entry's share. Its `spread` is the chance
    that the prior gives to every state, so a sweep's work grows only with what has been seen.
    """
    states, actions = values.shape
    flat, best = values.reshape(-1), np.empty(states)
    for _ in range(sweeps):
        # The long axis goes innermost, and unsigned indices need no test for a negative.
        for state in range(states):
            best[state] = values[state, 0]
        for action in range(1, actions):
            for state in range(states):
                best[state] = max(best[state], values[state, action])
        total = 0.0
        for state in range(states):
            best[state] *= discount
            total += best[state]
        for pair in range(len(flat)):
            flat[pair] = intrinsic[pair] + spread[pair] * total
        for entry in range(len(pairs)):
            flat[np.uint64(pairs[entry])] += shares[entry] * best[np.uint64(outcomes[entry])]
