"""The return of each agent beside PPO's, with default settings and no bonus.

Figures are the median and range, over seeds, of the return on 50 fresh episodes.
"""

import time
from typing import Annotated

import numpy as np

from agog.bench.measures import Rows
from agog.envs.task import Task
from agog.errors import AgogError
from agog.experiments._runs import training
from agog.settings import checked
from agog.training.config import Limits
from agog.training.evaluation import evaluate

RUNS = [
    ("CartPole-v1", "ppo", 20_000),
    ("CartPole-v1", "through-model", 20_000),
    ("CartPole-v1", "ppo", 100_000),
    ("CartPole-v1", "think", 100_000),
    ("CartPole-v1", "world-model", 200_000),
    ("Acrobot-v1", "ppo", 200_000),
    ("Acrobot-v1", "compressed-search", 300_000),
    ("Pendulum-v1", "ppo", 20_000),
    ("Pendulum-v1", "through-model", 20_000),
    *(("Taxi-v4", agent, 100_000) for agent in ("ppo", "q-learning", "planner")),
]


def measure(
    names: Annotated[list[str] | None, "Only the runs of this task, or agent, or both."] = None,
    *,
    steps: Annotated[int | None, "For every run, in place of its own."] = None,
    seeds: Annotated[int, "How many."] = 3,
) -> Rows:
    checked("seeds", seeds, int, low=1)
    chosen = [run for run in RUNS if set(names or ()) <= set(run[:2])]
    if not chosen:
        listing = ", ".join(dict.fromkeys(f"{env} {agent}" for env, agent, _ in RUNS))
        raise AgogError(f"no run has all of {names}. Choose from: {listing}")
    for env, agent, usual in chosen:
        scores, seconds = [], []
        for seed in range(seeds):
            started = time.process_time()
            with training(Task(env), agent, Limits(steps or usual), seed) as run:
                seconds.append(time.process_time() - started)
                scores.append(evaluate(run.folder, episodes=50, seed=seed)["return"])
        low, middle, high = np.percentile(scores, [0, 50, 100])
        row = {"task": env, "agent": agent, "steps": steps or usual}
        row |= {"cpu_seconds": np.median(seconds)}
        yield row | {"return": middle, "lowest": low, "highest": high}
