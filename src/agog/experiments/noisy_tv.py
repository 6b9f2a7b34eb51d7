"""A noisy TV traps the error reward of 1990, and not the progress rewards of 1991.

The paper gives no layout, so the world is ours: a 10×10 grid in which each move returns a number.
In one corner the numbers are fixed, in another they are coin flips, and elsewhere they are 0.
"""

import numpy as np
from numba import njit

from agog.experiments import Outcome, at_least, at_most, reported
from agog.experiments._curves import median_curve
from agog.rewards.classic.reliability import CHANGES, ERROR, TOTAL_ERROR, learn_outcome, new_tables
from agog.util.plots import Chart
from agog.util.q_update import choose_action, q_update

SIDE, MOVES = 10, np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
STEPS, LATE, EVERY = 30_000, 20_000, 500
LEARNED = 1.8  # the error on the fixed numbers starts at 36

# What is learned beside the model, whether its changes keep their sign, and ε.
AGENTS = {
    "random walk": (ERROR, False, 1.0),
    "error": (ERROR, False, 0.1),
    "signed confidence": (TOTAL_ERROR, True, 0.1),
    "confidence": (TOTAL_ERROR, False, 0.1),
    "changes": (CHANGES, False, 0.1),
}


def run(seed: int = 0, full: bool = False) -> Outcome:
    rng, runs = np.random.default_rng(seed), 500 if full else 50
    needed, late, errors, watching = {}, {}, [], []
    for name, (kind, signed, epsilon) in AGENTS.items():
        lives = [
            live(*new_tables(SIDE * SIDE * len(MOVES), 1, kind), kind, signed, epsilon, rng)
            for _ in range(runs)
        ]
        steps, error, shares = map(np.array, zip(*lives, strict=True))
        needed[name], late[name] = np.median(steps), np.median(shares[:, LATE // EVERY :].mean(1))
        errors.append(median_curve(name, np.arange(EVERY, STEPS + 1, EVERY), error))
        watching.append(median_curve(name, errors[-1].x, shares))
    ratio = needed["changes"] / needed["random walk"]
    results = [
        at_most("steps to learn: changes / random walk", ratio, 0.75, "down to 0.1"),
        at_least("late share at the TV: error", late["error"], 0.9),
        at_most("late share at the TV: changes", late["changes"], 0.55),
        at_most("late share at the TV: confidence", late["confidence"], 0.35),
        at_most("late share at the TV: signed confidence", late["signed confidence"], 0.05),
        reported("late share at the TV: random walk", late["random walk"]),
        *(reported(f"steps to learn: {name}", steps) for name, steps in needed.items()),
    ]
    charts = [
        Chart("Error on what can be learned", "steps", "summed squared error", errors),
        Chart("Time at the TV", "steps", "share of steps", watching),
    ]
    return Outcome(results, charts)


@njit(cache=True)
def live(
    visits: np.ndarray,
    model: np.ndarray,
    beside: np.ndarray,
    kind: int,
    signed: bool,
    epsilon: float,
    rng: np.random.Generator,
) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the steps taken to learn the fixed corner, and curves of its error and of TV time."""
    values, outcome = np.full((SIDE * SIDE, len(MOVES)), 0.1), np.zeros(1)
    fixed = np.where(rng.random(len(visits)) < 0.5, -1.0, 1.0)
    errors, shares = np.zeros(STEPS // EVERY), np.zeros(STEPS // EVERY)
    x, y, error, needed = 0, 0, 36.0, STEPS
    for step in range(STEPS):
        state = x * SIDE + y
        action = choose_action(values, state, epsilon, rng.random())
        pair, learnable = state * len(MOVES) + action, x >= 7 and y >= 7
        outcome[0] = fixed[pair] if learnable else 0.0
        if x <= 2 and y >= 7:
            outcome[0] = -1.0 if rng.random() < 0.5 else 1.0
            shares[step // EVERY] += 1 / EVERY
        error -= learnable * (outcome[0] - model[pair, 0]) ** 2
        pay = learn_outcome(visits, model, beside, pair, outcome, kind, signed)
        error += learnable * (outcome[0] - model[pair, 0]) ** 2
        errors[step // EVERY] = error
        if error <= LEARNED:
            needed = min(needed, step + 1)
        x = min(max(x + MOVES[action, 0], 0), SIDE - 1)
        y = min(max(y + MOVES[action, 1], 0), SIDE - 1)
        q_update(values, state, action, pay, x * SIDE + y, 0.5, 0.9)
    return needed, errors, shares
