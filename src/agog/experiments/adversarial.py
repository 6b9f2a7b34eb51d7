"""A controller's gradient passes through a frozen model, and leads it to the model's error (1990).

The world is ours: a line with no reward, and a screen whose noise grows towards one end.
"""

import numpy as np
import torch

from agog.agents.model_based.imagination import Moment
from agog.agents.model_based.through_model import ThroughModel
from agog.experiments import Outcome, at_least, at_most
from agog.experiments._curves import median_curve
from agog.experiments._runs import puzzle, training
from agog.history import History
from agog.training.config import Limits
from agog.util.plots import Chart

STEPS, STRETCHES, HORIZON = 5120, 10, 5


def run(seed: int = 0, full: bool = False) -> Outcome:
    late, series, runs = {}, [], 15 if full else 3
    for name, curiosity in (("paid the error", 1.0), ("paid minus the error", -1.0)):
        curves = []
        for trial in range(runs * seed, runs * (seed + 1)):
            settings: dict = {"curiosity": curiosity, "horizon": HORIZON}
            with training(
                puzzle("Static"), "through-model", Limits(STEPS), trial, **settings
            ) as done:
                places = History(done.folder)[:STEPS].next_obs[:, 0, 0]
            curves.append((places > 0).reshape(STRETCHES, -1).mean(1))
        late[name] = np.median(np.array(curves)[:, STRETCHES // 2 :].mean(1))
        series.append(median_curve(name, np.linspace(0, STEPS, STRETCHES + 1)[1:], curves))
    results = [
        at_most("model weights changed by a controller step", weights_moved(done.agent), 0),
        at_most("relative error of the gradient", gradient_error(done.agent), 1e-5),
        at_least("late share at the noise: paid the error", late["paid the error"], 0.9),
        at_most("late share at the noise: paid minus the error", late["paid minus the error"], 0.1),
    ]
    return Outcome(results, [Chart("Time at the noise", "steps", "share of steps", series)])


def weights_moved(agent: ThroughModel) -> int:
    before = agent.model.optimiser.values.clone()
    agent.improve(agent.moments())
    return int((agent.model.optimiser.values != before).sum())


def gradient_error(agent: ThroughModel, count: int = 60, step: float = 1e-6) -> float:
    """Compare with central differences, in float64, with fixed noise. This spoils the agent."""
    start = Moment(*(part[:8].double() for part in agent.moments()))
    noise = torch.from_numpy(agent.mind.decoder.jitter((HORIZON, 8), 0.5, agent.rng))
    agent.model.network.double()
    parameters = list(agent.controller.double().parameters())
    gradients = torch.autograd.grad(agent.mind.returns(start, noise).sum(), parameters)
    exact, measured = np.zeros((2, count))
    with torch.no_grad():
        for at in range(count):
            weights = parameters[at % len(parameters)].view(-1)
            index = int(agent.rng.integers(len(weights)))
            exact[at], original = (
                gradients[at % len(parameters)].view(-1)[index],
                weights[index].item(),
            )
            for sign in (1, -1):
                weights[index] = original + sign * step
                measured[at] += sign * agent.mind.returns(start, noise).sum().item() / (2 * step)
            weights[index] = original
    return float(np.linalg.norm(exact - measured) / np.linalg.norm(measured))
