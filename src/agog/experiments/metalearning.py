"""A recurrent controller that sees its rewards learns a learning rule of its own.

The task is ours: 100 pulls of two arms that pay 0.9 and 0.1, the better one drawn each episode.
Win-stay, lose-shift earns 0.82. The weights are frozen for the test.
"""

import numpy as np

from agog.experiments import Outcome, at_least, near
from agog.experiments._runs import puzzle, returns, trained
from agog.training.config import Limits
from agog.util.plots import Chart

PULLS, EPISODES = 100, 2000
SETTINGS = {"memory": True, "last_actions": 1, "last_rewards": 1}


def run(seed: int = 0, full: bool = False) -> Outcome:
    task = puzzle("Bandit")
    done = trained(task, "ppo", Limits(1_000_000 if full else 250_000), seed, **SETTINGS)
    seeing, blind = (
        float(np.mean(returns(done.agent, task, EPISODES, seed, hidden))) / PULLS
        for hidden in (False, True)
    )
    results = [
        at_least("reward for a pull", seeing, 0.82),
        near("the same, with the reward input zeroed", blind, 0.5, 0.03),
    ]
    return Outcome(results, [Chart("Training", "steps", "return", [done.curve("recurrent PPO")])])
