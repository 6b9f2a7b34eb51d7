"""A controller without memory recalls a cue by asking its frozen model (2015).

The report has no experiments, so the task is ours: a cue decides a choice ten steps later. A second
task, which wants the opposite choice, begins with the first one's model and experience.
"""

import numpy as np
import torch

from agog.agents.model_based.think import Think
from agog.experiments import Outcome, at_least, at_most, near, reported
from agog.experiments._runs import puzzle, returns, trained, training
from agog.spaces.components import Components
from agog.training.config import Limits
from agog.util.plots import Chart

LIMITS, EPISODES = Limits(150_000, until_success=0.99), 2000


def run(seed: int = 0, full: bool = False) -> Outcome:
    task, opposite = puzzle("Cue"), puzzle("Cue", opposite=True)
    with training(task, "think", LIMITS, seed) as first:
        second = trained(opposite, "think", LIMITS, seed, continues=str(first.folder))
    untaught = trained(task, "think", LIMITS, seed, model_updates=0)
    asking = returns(first.agent, task, EPISODES, seed).mean()
    first.agent.network.hear.weight.detach().zero_()
    results = [
        at_least("right choices", asking, 0.9),
        near(
            "the same, with the answers cut",
            returns(first.agent, task, EPISODES, seed).mean(),
            0.5,
            0.05,
        ),
        at_most("with the answers cut, distance from the controller alone", gap(first.agent), 0),
        at_least(
            "right choices on the second task",
            returns(second.agent, opposite, EPISODES, seed).mean(),
            0.9,
        ),
    ]
    runs = {"first task": first, "second task": second, "first task, model never trained": untaught}
    results += [reported(f"steps: {name}", done.summary["steps"]) for name, done in runs.items()]
    series = [done.curve(name) for name, done in runs.items()]
    return Outcome(results, [Chart("Training", "steps", "right choices", series)])


@torch.no_grad()
def gap(agent: Think) -> float:
    """The largest difference between the outputs with and without queries, from random states."""
    seen = Components(np.arange(4, dtype=np.int32)[:, None], np.zeros((4, 0)))
    state = torch.from_numpy(agent.rng.standard_normal((4, agent.model.width + 1), "f"))
    given = seen, state, torch.zeros(1, 4, dtype=torch.bool)
    alone = agent.network.head(agent.network.fused_mlp(seen, agent.network.input_scale))
    return (agent.network(*given)[0] - alone).abs().max().item()
