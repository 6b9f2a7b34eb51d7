"""Kills a run at 50 random moments, resumes it each time, and checks its history.

python benchmarks/kills.py
"""

import os
import signal
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from agog.checkpoint.run_folder import RunFolder
from agog.envs.task import Task
from agog.history import History, writer
from agog.training import run as driver
from agog.training.config import Limits, RunConfig

KILLS = 50


def kill_a_resume(folder: RunFolder, delay: float) -> None:
    segments = len(list(folder.history_path.glob("*.steps")))
    if (child := os.fork()) == 0:
        try:
            driver.resume(folder.path, Limits(steps=10**9))
        finally:
            os._exit(1)
    while len(list(folder.history_path.glob("*.steps"))) == segments:
        assert os.waitpid(child, os.WNOHANG) == (0, 0), "the resume failed"
        time.sleep(0.001)
    time.sleep(delay)
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL


def main(path: Path) -> None:
    small = {
        "num_envs": 4,
        "rollout": 32,
        "epochs": 1,
        "minibatches": 1,
        "width": 8,
        "learn_every": 128,
    }
    driver.train(RunConfig(Task("CartPole-v1"), Limits(steps=500), "none", overrides=small), path)
    # Small chunks and frequent checkpoints, so that some kills land in a write.
    writer.CHUNK_ROWS = 1
    driver.CHECKPOINT_SECONDS = 0.02
    folder, rng, seen = RunFolder(path), np.random.default_rng(0), []
    for _ in range(KILLS):
        kill_a_resume(folder, rng.uniform(0, 0.6))
        everything = History(path, superseded=True)
        assert not everything.problems and len(History(path)) >= folder.load()["steps"]
        seen.append(everything[:].next_obs)
    for earlier, later in pairwise(seen):
        assert np.array_equal(later[: len(earlier)], earlier), "a step was erased"
    steps = driver.resume(path, Limits(steps=folder.load()["steps"] + 500))["steps"]
    live = History(path)[:].next_obs[:, 0]
    assert len(live) == len(np.unique(live, axis=0)) == steps, "a step was lost or repeated"
    superseded = len(History(path, superseded=True)) - steps
    print(f"{KILLS} kills: {steps:,} steps read back once each, and {superseded:,} are superseded")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch, "run"))
