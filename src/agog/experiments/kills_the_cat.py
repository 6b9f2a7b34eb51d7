"""Curiosity speeds up a task in one world, and costs in another.

Both worlds are ours, and one learner with one weight of information gain lives in both. In the
lock, the only reward lies behind twelve right choices in a row. In the cellar, food is at hand,
and a door leads to many rooms where a third of the moves hurt and none feeds.
"""

import numpy as np

from agog.experiments import Outcome, at_least, at_most, reported
from agog.experiments._curves import median_curve
from agog.experiments._explorer import Explorer
from agog.rewards.classic.counting import KL, count_outcome
from agog.util.plots import Chart

ACTIONS, STEPS, EVERY = 4, 10_000, 500
WEIGHTS = {"curious": 1.0, "plain": 0.0}


def lock(rng: np.random.Generator, digits: int = 12) -> tuple[np.ndarray, np.ndarray]:
    successors, rewards = np.zeros((digits, ACTIONS), int), np.zeros((digits, ACTIONS))
    code = rng.integers(ACTIONS, size=digits)
    successors[np.arange(digits), code] = np.arange(1, digits + 1) % digits
    rewards[-1, code[-1]] = 1
    return successors, rewards


def cellar(rng: np.random.Generator, rooms: int = 300) -> tuple[np.ndarray, np.ndarray]:
    successors = rng.integers(1, rooms, size=(rooms, ACTIONS))
    rewards = -0.1 * (rng.random(successors.shape) < 1 / 3)
    successors[:, 0], rewards[:, 0] = 0, 0  # the way home is always open
    successors[0, :-1], rewards[0] = 0, [0.1, 0, 0, 0]
    return successors, rewards


def run(seed: int = 0, full: bool = False) -> Outcome:
    rng, runs = np.random.default_rng(seed), 500 if full else 50
    totals, charts = {}, []
    for world in (lock, cellar):
        series, drawn = [], [world(rng) for _ in range(runs)]
        for name, weight in WEIGHTS.items():
            # What a first try pays is known beforehand, so an untried action starts at that.
            first = weight * count_outcome(np.zeros((1, 3)), 0, 0.0, len(drawn[0][0]), 1.0, KL)
            agents = (Explorer(*tables, KL, weight, 1.0, first_value=first) for tables in drawn)
            earned = [[agent.live(EVERY, rng) for _ in range(STEPS // EVERY)] for agent in agents]
            totals[world.__name__, name] = np.sum(earned, 1)
            series.append(
                median_curve(name, np.arange(EVERY, STEPS + 1, EVERY), np.cumsum(earned, 1))
            )
        charts.append(Chart(f"The {world.__name__}", "steps", "task reward so far", series))

    def ahead(world: str) -> float:
        return float(np.mean(totals[world, "curious"] > totals[world, "plain"]))

    results = [
        at_least("lock: share of runs where curiosity earns more", ahead("lock"), 0.9),
        at_most("cellar: share of runs where curiosity earns more", ahead("cellar"), 0.1),
        *(reported(f"{w}: median reward, {name}", np.median(t)) for (w, name), t in totals.items()),
    ]
    return Outcome(results, charts)
