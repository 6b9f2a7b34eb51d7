"""Planning for expected information gain crosses a corridor that greed does not (2011).

The world is ours, after the paper's: two clusters of five states, fifty corridor states apart.
"""

import numpy as np
from numba import njit
from scipy.special import digamma, gammaln

from agog.agents.tabular.beliefs import expected_gain, sweep
from agog.experiments import Outcome, at_least, near, reported
from agog.experiments._curves import median_curve
from agog.util.plots import Chart
from agog.util.q_update import choose_action

STATES, ACTIONS, CLUSTER = 60, 2, 5
PRIOR = 1 / STATES
STEPS, EVERY = 500, 25
AGENTS = {"planner": (0.995, 0.0), "greedy": (0.0, 0.0), "random": (0.0, 1.0)}  # discount and ε
EXACT_GAINS = {(1, 1): 0.193147, (2, 1): 0.136514, (50, 50): 0.004975}

# A pair's KL(posterior ‖ prior) is a term for each outcome's count, and one for their total. These
# are what one more count adds to each. A pair's prior sums to 1.
_COUNTS = np.arange(STEPS + 1)
OUTCOME_NATS = np.diff(_COUNTS * digamma(_COUNTS + PRIOR) - gammaln(_COUNTS + PRIOR))
TOTAL_NATS = np.diff(gammaln(_COUNTS + 1) - _COUNTS * digamma(_COUNTS + 1))


def run(seed: int = 0, full: bool = False) -> Outcome:
    rng = np.random.default_rng(seed)
    worlds = [new_world(rng) for _ in range(501 if full else 51)]
    scores, tried, series = {}, {}, []
    for name, (discount, epsilon) in AGENTS.items():
        lives = [live(world, discount, epsilon, rng.random((STEPS, 2))) for world in worlds]
        curves = np.array([nats[EVERY - 1 :: EVERY] for nats, _ in lives])
        scores[name] = np.median(curves[:, -1])
        tried[name] = np.median([pairs for _, pairs in lives])
        series.append(median_curve(name, np.arange(EVERY, STEPS + 1, EVERY), curves))
    results = [
        *(
            near(
                f"expected gain of {counts}", expected_gain(np.array(counts, float), 0), gain, 1e-6
            )
            for counts, gain in EXACT_GAINS.items()
        ),
        at_least("nats gained: planner / greedy", scores["planner"] / scores["greedy"], 1.4),
        at_least("nats gained: planner / random", scores["planner"] / scores["random"], 1.4),
        at_least("pairs tried by the planner, of 120", tried["planner"], 115),
        *(reported(f"nats gained: {name}", score) for name, score in scores.items()),
    ]
    return Outcome(results, [Chart("Information gained", "steps", "nats", series)])


def new_world(rng: np.random.Generator) -> np.ndarray:
    """Return each pair's cumulative chances of the next states."""
    chances = np.zeros((STATES, ACTIONS, STATES))
    for state in range(CLUSTER, STATES - CLUSTER):
        chances[state, 0, state - 1] = chances[state, 1, state + 1] = 1
    for state in range(CLUSTER):
        reach = CLUSTER + (state == CLUSTER - 1)
        chances[state, :, :reach] = rng.dirichlet(np.ones(reach), ACTIONS)
        chances[-1 - state, :, -reach:] = rng.dirichlet(np.ones(reach), ACTIONS)
    cumulative = chances.reshape(-1, STATES).cumsum(1)
    return cumulative / cumulative[:, -1:]


@njit(cache=True)
def live(
    world: np.ndarray, discount: float, epsilon: float, draws: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return the nats gained by each step, and how many pairs were tried."""
    counts, totals = np.zeros(world.shape, np.int64), np.zeros(len(world), np.int64)
    gains = np.full(len(world), expected_gain(counts[0], PRIOR))
    spread, nats = np.full(len(world), PRIOR), np.zeros(STEPS)
    # With no discount there is nothing to plan: the values are the gains themselves.
    values = np.zeros((STATES, ACTIONS)) if discount else gains.reshape(STATES, ACTIONS)
    pairs, outcomes, shares = np.zeros(STEPS, np.int64), np.zeros(STEPS, np.int64), np.zeros(STEPS)
    state, listed, gained, tried = 0, 0, 0.0, 0
    for step in range(STEPS):
        if discount:
            sweeps = 10 if step else 1000
            sweep(values, gains, spread, pairs[:listed], outcomes, shares, discount, sweeps)
        pair = state * ACTIONS + choose_action(values, state, epsilon, draws[step, 0])
        state = 0
        while world[pair, state] <= draws[step, 1]:
            state += 1
        gained += OUTCOME_NATS[counts[pair, state]] + TOTAL_NATS[totals[pair]]
        nats[step], tried = gained, tried + (totals[pair] == 0)
        if counts[pair, state] == 0:
            pairs[listed], outcomes[listed], listed = pair, state, listed + 1
        counts[pair, state] += 1
        totals[pair] += 1
        if epsilon < 1:
            gains[pair] = expected_gain(counts[pair], PRIOR)
        if discount:
            spread[pair] = PRIOR / (totals[pair] + 1)
            for entry in range(listed):
                if pairs[entry] == pair:
                    shares[entry] = counts[pair, outcomes[entry]] / (totals[pair] + 1)
    return nats, tried
