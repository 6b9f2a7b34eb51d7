"""A few cosine coefficients stand in for thousands of weights, where neighbours are alike (2010).

The pixel task is ours: steer a spot of light to the middle of a 32×32 picture.
"""

import numpy as np

from agog.envs.task import Task
from agog.experiments import Outcome, at_least, at_most, reported
from agog.experiments._runs import puzzle, returns, trained
from agog.training.config import Limits
from agog.util import dct
from agog.util.plots import Chart

AGENT = "compressed-search"
SEARCHES = {
    "compressed": (64, False),
    "direct": (0, False),
    "compressed, pixels shuffled": (64, True),
}
MAX_EPISODES = 6000


def run(seed: int = 0, full: bool = False) -> Outcome:
    weights = np.random.default_rng(seed).normal(size=(20, 30))
    coefficients = dct.coefficients_of(weights)
    errors = {
        "a lone coefficient": dct.expand(np.ones(1), weights.shape) - weights.size**-0.5,
        "a round trip": dct.expand(coefficients, weights.shape) - weights,
        "the norm": np.linalg.norm(coefficients) - np.linalg.norm(weights),
    }
    results = [at_most(f"error of {name}", np.abs(e).max(), 1e-9) for name, e in errors.items()]

    pole = Task("CartPole-v1")
    balanced = trained(pole, AGENT, Limits(2_000_000, until_success=0.99), seed, coefficients=32)
    results += [
        at_most("CartPole: coefficients", sum(balanced.agent.genome.counts), 32),
        at_least("CartPole: weights", sum(balanced.agent.genome.sizes), 300),
        at_least("CartPole: return", returns(balanced.agent, pole, 100, seed).mean(), 475),
    ]

    runs, needed, series = 9 if full else 3, {}, []
    limits = Limits(10 * MAX_EPISODES, until_success=0.8)
    for name, (count, shuffled) in SEARCHES.items():
        task, seeds = puzzle("Chase", shuffled=shuffled), range(runs * seed, runs * (seed + 1))
        done = [
            trained(task, AGENT, limits, trial, coefficients=count, width=16) for trial in seeds
        ]
        needed[name] = float(np.median([trial.summary["episodes"] for trial in done]))
        series.append(done[0].curve(name))
    results += [
        at_least("pixels: weights", sum(done[0].agent.genome.sizes), 10_000),
        at_most(
            "pixels: episodes, compressed / direct", needed["compressed"] / needed["direct"], 0.5
        ),
        *(reported(f"pixels: episodes (up to {MAX_EPISODES}), {k}", n) for k, n in needed.items()),
    ]
    charts = [
        Chart("CartPole", "steps", "return", [balanced.curve("32 coefficients")]),
        Chart("Pixels, first run", "steps", "return", series),
    ]
    return Outcome(results, charts)
