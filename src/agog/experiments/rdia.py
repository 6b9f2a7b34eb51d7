"""Paid for information gain, a Q-learner maps a stochastic world sooner than a random walk (1995).

Ten states form a chain. One action of ten moves along it, and the last state leads anywhere.
"""

import numpy as np

from agog.experiments import Outcome, between, near, reported
from agog.experiments._curves import median_curve
from agog.experiments._explorer import ANYWHERE, Explorer
from agog.rewards.classic.counting import ENTROPY, PROBABILITY
from agog.util.plots import Chart, Series

SIZE = 10
MARKS = [1, 1024, 4096, 16384, 32768, 65536, 131072, 262144]
AGENTS = {
    "random": (ENTROPY, 1.0),
    "entropy": (ENTROPY, 0.1),
    "probability change": (PROBABILITY, 0.1),
}
PUBLISHED = {
    "random": [204.93, 2.97, 2.74, 4.11, 3.43, 2.03, 1.58, 1.07],
    "entropy": [204.93, 67.73, 10.57, 2.44, 1.27, 0.76, 0.54, 0.35],
    "probability change": [204.93, 65.49, 5.30, 2.30, 1.44, 0.88, 0.59, 0.35],
}


def run(seed: int = 0, full: bool = False) -> Outcome:
    rng, runs = np.random.default_rng(seed), 301 if full else 31
    successors = np.tile(np.arange(SIZE)[:, None], SIZE)
    successors[:, -1] += 1
    successors[-1] = ANYWHERE
    truth = np.where(
        successors.reshape(-1, 1) == ANYWHERE, 1 / SIZE, np.eye(SIZE)[successors.ravel()]
    )
    results, extras, series = [], [], []
    for colour, (name, (measure, epsilon)) in enumerate(AGENTS.items()):
        curves = np.zeros((runs, len(MARKS), 2))
        for curve in curves:
            agent = Explorer(successors, np.zeros(successors.shape), measure, epsilon=epsilon)
            for mark, steps in enumerate(np.diff(MARKS, prepend=0)):
                agent.live(int(steps), rng)
                curve[mark] = distances(truth, agent.counts)
        (first, *_, last), true_kl = np.median(curves[..., 0], 0), np.median(curves[:, -1, 1])
        low, high = (0.9, 1.25) if name == "random" else (0.28, 0.45)
        published = PUBLISHED[name]
        results.append(between(f"last distance: {name}", last, low, high, str(published[-1])))
        extras.append(reported(f"last true KL: {name}", true_kl))
        series.append(median_curve(name, MARKS, curves[..., 0]))
        dots = Series(f"{name}, published", MARKS, published, kind="scatter", colour=colour)
        series.append(dots)
    results.insert(0, near("distance after one step", first, 204.93, 0.005, "204.93"))
    series = series[::2] + series[1::2]
    chart = Chart(
        "Distance from the true model", "steps", "distance", series, log_x=True, log_y=True
    )
    return Outcome(results + extras, [chart])


def distances(truth: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Return Σ|p ln(p/p̂)|, which the paper's figures match, and the signed sum, a true KL.

    An untried pair counts as uniform, and an outcome that was never seen is left out.
    """
    totals = counts.sum(1, keepdims=True)
    estimate = np.where(totals > 0, counts / totals.clip(1), 1 / SIZE)
    both = (truth > 0) & (estimate > 0)
    terms = truth[both] * np.log(truth[both] / estimate[both])
    return np.abs(terms).sum(), terms.sum()
