"""Paid for progress, an agent takes the easy region, then the hard one, and leaves the noise.

The world is ours. At each step the agent picks a region, which asks one of its questions and shows
the answer. The easy region has few questions and the hard one many. The third has few, and draws
each answer afresh. The agent values a region by its recent pay.
"""

import numpy as np
from numba import njit

from agog.experiments import Outcome, at_least, at_most
from agog.experiments._curves import median_curve
from agog.rewards.classic.counting import COMPRESSION, count_outcome
from agog.rewards.classic.reliability import ERROR, learn_outcome, new_tables
from agog.util.plots import Chart
from agog.util.q_update import choose_action, q_update

REGIONS = "easy", "hard", "noise"
EASY, HARD, NOISE = range(3)
QUESTIONS, ANSWERS = np.array([16, 256, 16]), 8
STEPS, EVERY = 12_000, 200
TAKEN = 0.5  # a region is taken up once it gets more than this share of a stretch


def run(seed: int = 0, full: bool = False) -> Outcome:
    rng, runs, pairs = np.random.default_rng(seed), 500 if full else 50, QUESTIONS.sum()
    progress, error = (
        np.array([live(*new_tables(pairs, ANSWERS, ERROR), saves, rng) for _ in range(runs)])
        for saves in (True, False)
    )
    taken = progress > TAKEN
    began = np.where(taken.any(1), taken.argmax(1), np.nan)
    in_order = began[:, EASY] < began[:, HARD]
    results = [
        at_least("share of runs that take the easy region, then the hard", in_order.mean(), 0.9),
        at_most("share of steps on the noise", np.median(progress[..., NOISE].mean(1)), 0.15),
        at_least("the same, paid for error", np.median(error[..., NOISE].mean(1)), 0.8),
    ]
    x = np.arange(EVERY, STEPS + 1, EVERY)
    charts = [
        Chart(
            title,
            "steps",
            "share of steps",
            [median_curve(name, x, shares[..., region]) for region, name in enumerate(REGIONS)],
            log_x=True,
        )
        for title, shares in (("Paid for bits saved", progress), ("Paid for error", error))
    ]
    return Outcome(results, charts)


@njit(cache=True)
def live(
    visits: np.ndarray, model: np.ndarray, beside: np.ndarray, saves: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return each region's share of each stretch of steps. `saves` pays progress, not error."""
    counts, summaries = np.zeros(model.shape), np.zeros((len(model), 3))
    answers, one_hot = (rng.random(len(model)) * ANSWERS).astype(np.int64), np.eye(ANSWERS)
    values, shares = np.zeros((1, len(QUESTIONS))), np.zeros((STEPS // EVERY, len(QUESTIONS)))
    starts = QUESTIONS.cumsum() - QUESTIONS
    for step in range(STEPS):
        region = choose_action(values, 0, 0.1, rng.random())
        asked = starts[region] + int(rng.random() * QUESTIONS[region])
        answer = int(rng.random() * ANSWERS) if region == NOISE else answers[asked]
        if saves:
            pay = count_outcome(summaries, asked, counts[asked, answer], ANSWERS, 1.0, COMPRESSION)
            counts[asked, answer] += 1
        else:
            pay = learn_outcome(visits, model, beside, asked, one_hot[answer], ERROR, False)
        q_update(values, 0, region, pay, 0, 0.05, 0.0)
        shares[step // EVERY, region] += 1 / EVERY
    return shares
