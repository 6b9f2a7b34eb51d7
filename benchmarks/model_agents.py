"""Trains each agent beside PPO on standard tasks, with default settings and no bonus.

Prints the median and range, over seeds, of the return on 50 fresh episodes, and the median CPU
seconds of training. Usage: python benchmarks/model_agents.py [TASK or AGENT ...]
"""

import sys
import time

import numpy as np

from agog.envs.task import Task
from agog.experiments._runs import training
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

for env, agent, steps in RUNS:
    if not set(sys.argv[1:]) <= {env, agent}:
        continue
    scores, seconds = [], []
    for seed in range(3):
        started = time.process_time()
        with training(Task(env), agent, Limits(steps), seed) as run:
            seconds.append(time.process_time() - started)
            scores.append(evaluate(run.folder, 50, seed)["return"])
    low, middle, high = np.percentile(scores, [0, 50, 100])
    cells = (
        env,
        agent,
        f"{steps:,}",
        f"{np.median(seconds):.1f}",
        f"{middle:.4g} ({low:.4g} to {high:.4g})",
    )
    print("|", " | ".join(cells), "|", flush=True)
