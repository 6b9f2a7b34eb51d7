"""The built-in agents of the universal test."""

import math
from typing import Any

import numpy as np

from agog.iq import machine as bf
from agog.iq.machine import SYMBOLS
from agog.util.pcg import chance, kernel, new_dice
from agog.util.q_update import best_value, choose_action, q_update

AGENTS = ("random", "freq", "q", "q-lambda", "curious-q")
RANDOM, FREQ, Q, Q_LAMBDA, CURIOUS = range(len(AGENTS))
RATE, LAMBDA = 0.5, 0.5
PAY_PER_BIT = 100.0  # the curious agent (ours) values a bit learned like the largest reward
# Legg and Veness's settings for each length of run: Freq's ε, Q's ε, and the γ of Q(0) and Q(λ)
SETTINGS = {
    1000: (0.07, 0.04, 0.6, 0.6),
    3000: (0.09, 0.03, 0.7, 0.6),
    10_000: (0.09, 0.02, 0.8, 0.8),
    30_000: (0.07, 0.01, 0.9, 0.9),
    100_000: (0.05, 0.005, 0.95, 0.95),
}


class BuiltIn:
    """Plays programs with the settings of the nearest published length. Not for two threads."""

    def __init__(self, name: str, steps: int) -> None:
        self.kind, self.steps, self.machine = AGENTS.index(name), steps, bf.new_machine()
        row = SETTINGS[min(SETTINGS, key=lambda length: abs(math.log(length / steps)))]
        self.epsilon = {RANDOM: 1.0, FREQ: row[0]}.get(self.kind, row[1])
        self.discount = row[3 if self.kind == Q_LAMBDA else 2]
        self.values, self.traces = np.zeros((2, SYMBOLS, SYMBOLS))
        self.counts = np.zeros((SYMBOLS, SYMBOLS, SYMBOLS**2))

    def score(self, program: str, seed: int) -> float:
        """The mean reward a step of two fresh agents, one with rewards negated. NaN on overrun."""
        bf.load(self.machine, program)
        total, dice = 0.0, new_dice(seed)
        for sign in (1.0, -1.0):
            bf.restart(self.machine, seed)
            self.values[:] = self.traces[:] = self.counts[:] = 0
            tables = self.values, self.traces, self.counts
            settings = self.kind, self.epsilon, self.discount
            total += _play(self.machine, dice.copy(), *tables, *settings, sign, self.steps)
        return total / (2 * self.steps)


@kernel
def _play(
    machine: Any,
    dice: Any,
    values: Any,
    traces: Any,
    counts: Any,
    kind: int,
    epsilon: float,
    discount: float,
    sign: float,
    steps: int,
) -> float:
    """`traces` holds Q(λ)'s traces, or for the others how often each action was taken."""
    state: Any = np.int64(bf.MID)
    total = 0.0
    action = choose_action(values, state, epsilon, chance(dice))
    for _ in range(steps):
        outcome = bf.interact(machine, action)
        if outcome == bf.OVERRUN:
            return np.nan
        reward = sign * bf.reward_of(outcome)
        total += reward
        traces[state, action] += 1
        after = state if kind <= FREQ else outcome % SYMBOLS
        if kind == FREQ:
            values[state, action] += (reward - values[state, action]) / traces[state, action]
        elif kind == CURIOUS:
            counts[state, action, outcome] += 1
            reward += PAY_PER_BIT * _bits_learned(
                counts[state, action, outcome], traces[state, action]
            )
        following = choose_action(values, after, epsilon, chance(dice))
        if kind == Q_LAMBDA:
            best = best_value(values, after)
            error = RATE * (reward + discount * best - values[state, action])
            decay = discount * LAMBDA * (values[after, following] == best)
            for row in range(SYMBOLS):
                for column in range(SYMBOLS):
                    trace = traces[row, column]
                    values[row, column] += error * trace
                    traces[row, column] = decay * trace * (trace > 1e-30)  # denormals are slow
        elif kind >= Q:
            q_update(values, state, action, reward, after, RATE, discount)
        state, action = after, following
    return total


@kernel
def _bits_learned(count: float, tries: float) -> float:
    """How far the latest outcome moved a count model's prediction, as a KL divergence."""
    prior = 1 / SYMBOLS**2
    before, after = (count - 1 + prior) / tries, (count + prior) / (tries + 1)
    return after * math.log2(after / before) + (1 - after) * math.log2(tries / (tries + 1))
