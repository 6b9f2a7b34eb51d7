"""With trials of one action, adversarial curiosity is a generative adversarial network.

The data are an equal mixture of N(−2, 0.5²) and N(2, 0.5²). Both sides are blurred at first.
"""

import math

import numpy as np
import torch

from agog.agents.one_step_game import OneStepGame
from agog.experiments import Outcome, at_most, between, near
from agog.util.plots import Chart, Series

ROUNDS, BATCH, TEST = 3000, 256, 10_000
EDGES = np.linspace(-4, 4, 65)


def mixture(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(rng.choice([-2, 2], (count, 1)), 0.5)


def run(seed: int = 0, full: bool = False) -> Outcome:
    rng = np.random.default_rng(seed)
    game, idle = OneStepGame(1, rng), OneStepGame(1, rng)
    idle.controller_optimiser.lr = 0.0
    for blur in np.linspace(2, -1, ROUNDS).clip(0):
        game.play(mixture(BATCH, rng), float(blur))
    for _ in range(ROUNDS // 10):
        idle.play(mixture(BATCH, rng))
    real = torch.as_tensor(mixture(TEST, rng), dtype=torch.float32)
    with torch.no_grad():
        made = game.act(TEST)
        error, idle_error = (g.error(real, g.act(TEST)).item() for g in (game, idle))
    shares = {mode: ((made - mode).abs() < 1.5).float().mean().item() for mode in (-2, 2)}
    results = [
        *(
            between(f"share within 3σ of {mode}", share, 0.35, 0.65)
            for mode, share in shares.items()
        ),
        near("the model's error, in nats", error, math.log(2), 0.05),
        at_most("the same, if the controller does not learn", idle_error, 0.3),
    ]
    series = [
        Series(
            name, (EDGES[1:] + EDGES[:-1]) / 2, np.histogram(values.numpy(), EDGES, density=True)[0]
        )
        for name, values in (("data", real), ("actions", made))
    ]
    return Outcome(results, [Chart("Samples", "value", "density", series)])
