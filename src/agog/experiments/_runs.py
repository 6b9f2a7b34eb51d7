"""Trains and scores the agents of `agog train`, in folders that are thrown away."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from agog.agents.base import Agent
from agog.envs.success import SuccessRule
from agog.envs.task import Task
from agog.training.building import derived_seed
from agog.training.config import Limits, RunConfig
from agog.training.evaluation import MAX_EPISODE_STEPS
from agog.training.loading import load_run
from agog.training.playing import Player
from agog.training.run import train
from agog.util.plots import Series


def puzzle(name: str, **kwargs: Any) -> Task:
    return Task(f"agog/{name}-v0", kwargs)


@dataclass
class Trained:
    folder: Path
    agent: Any
    summary: dict[str, Any]
    rows: list[Any]

    def curve(self, name: str) -> Series:
        """The mean return of the last 100 episodes, against steps."""
        rows = [row for row in self.rows if row["return"] is not None]
        return Series(name, [row["steps"] for row in rows], [row["return"] for row in rows])


@contextmanager
def training(
    task: Task, agent: str, limits: Limits, seed: int, reward: str = "none", **settings: Any
) -> Iterator[Trained]:
    """Train, and keep the run's folder until the block ends."""
    config = RunConfig(task, limits, reward=reward, agent=agent, seed=seed, overrides=settings)
    rows: list[Any] = []
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        summary = train(config, folder, lambda _, row: rows.append(row))
        if summary["interrupted"]:
            raise KeyboardInterrupt
        yield Trained(folder, load_run(folder, last=True).agent, summary, rows)


def trained(*args: Any, **settings: Any) -> Trained:
    with training(*args, **settings) as run:
        return run


def returns(agent: Agent, task: Task, episodes: int, seed: int, blind: bool = False) -> np.ndarray:
    """Play one fresh episode in each of many envs. A `blind` policy is told each reward is 0."""
    policy, env_seed = (
        agent.policy(episodes, np.random.default_rng(seed)),
        derived_seed(seed, 3),
    )
    with closing(task.make_vector(episodes, env_seed)) as envs:
        player = Player(policy, envs, SuccessRule(), MAX_EPISODE_STEPS, env_seed, blind)
        return np.array([episode.total for episode in player.first(episodes)])
