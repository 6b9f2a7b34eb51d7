"""Units that defy their predictors find a factorial code (1992).

Four inputs come 1, 2, 2 and 4 times, so two independent bits can name them.
"""

import numpy as np
import torch

from agog.encoders.factorial import FactorialCode, unpredictability
from agog.experiments import Outcome, at_least, at_most, near
from agog.experiments._curves import median_curve
from agog.spaces.components import Components, Shape
from agog.util.plots import Chart

TIMES = [1, 2, 2, 4]
INPUTS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.int32)
RUNS, EPOCHS = 20, 300


def best_v(codes: np.ndarray) -> float:
    """V of two-unit codes for the four inputs, under predictors that are conditional means."""
    code = codes.repeat(TIMES, 0).astype(float)
    means = [
        [code[code[:, 1 - unit] == row[1 - unit], unit].mean() for unit in (0, 1)] for row in code
    ]
    return unpredictability(torch.tensor(code), torch.tensor(means)).item()


def is_factorial(codes: np.ndarray) -> bool:
    """Whether the codes are all different, and their two units independent."""
    first, second = codes.repeat(TIMES, 0).T
    independent = (first & second).sum() * len(first) == first.sum() * second.sum()
    return len(np.unique(codes, axis=0)) == len(codes) and bool(independent)


def run(seed: int = 0, full: bool = False) -> Outcome:
    rng, inputs = np.random.default_rng(seed), Components(INPUTS, np.zeros((4, 0)))
    epoch, found, curves = inputs[np.arange(4).repeat(TIMES)], {}, {}
    for name in ("predictors learn", "predictors frozen"):
        encoders = [FactorialCode(Shape((2, 2)), 2, rng) for _ in range(RUNS)]
        for encoder in encoders if name == "predictors frozen" else ():
            encoder.optimisers[1].lr = 0.0
        curves[name] = [[encoder.train(epoch) for _ in range(EPOCHS)] for encoder in encoders]
        found[name] = sum(is_factorial(encoder.encode(inputs) > 0.5) for encoder in encoders)
    results = [
        near("V of the factorial code", best_v(1 - INPUTS[:, ::-1]), 2, 1e-9, "2"),
        near("V of the other code", best_v(INPUTS[[1, 0, 2, 3]]), 1.9, 1e-9, "1.9"),
        at_least("runs of 20 that end factorial", found["predictors learn"], 10, "7 of 10"),
        at_most("the same, with frozen predictors", found["predictors frozen"], 4),
    ]
    series = [median_curve("V", np.arange(EPOCHS), curves["predictors learn"])]
    return Outcome(results, [Chart("Unpredictability", "epochs", "V", series)])
