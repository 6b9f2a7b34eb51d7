"""Whether a history keeps each step once, when its run is killed and resumed at random."""

import os
import signal
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np

from agog.bench.measures import Rows, _process
from agog.checkpoint.run_folder import RunFolder
from agog.envs.task import Task
from agog.history import History, writer
from agog.settings import checked
from agog.training import loop, run
from agog.training.config import Limits, RunConfig

SMALL = {
    "num_envs": 4,
    "rollout": 32,
    "epochs": 1,
    "minibatches": 1,
    "width": 8,
    "learn_every": 128,
}


def kill_a_resume(folder: RunFolder, delay: float) -> None:
    segments = len(list(folder.history_path.glob("*.steps")))
    if (child := os.fork()) == 0:
        try:
            # Small chunks and frequent checkpoints, so that some kills land in a write.
            writer.CHUNK_ROWS, loop.CHECKPOINT_SECONDS = 1, 0.02
            run.resume(folder.path, Limits(steps=10**6))
        finally:
            os._exit(1)
    while len(list(folder.history_path.glob("*.steps"))) == segments:
        if os.waitpid(child, os.WNOHANG)[0]:
            raise RuntimeError("the resume failed")
        time.sleep(0.001)
    time.sleep(delay)
    os.kill(child, signal.SIGKILL)
    if os.waitpid(child, 0)[1] != signal.SIGKILL:
        raise RuntimeError("the resumed run ended before it was killed")


def measure(*, kills: Annotated[int, "How many times."] = 50) -> Rows:
    _process.require_linux()
    checked("kills", kills, int, low=1)
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "run")
        run.train(RunConfig(Task("CartPole-v1"), Limits(500), "none", overrides=SMALL), path)
        folder, rng, seen, damaged = RunFolder(path), np.random.default_rng(0), [], 0
        for _ in range(kills):
            kill_a_resume(folder, rng.uniform(0, 0.6))
            everything = History(path, superseded=True)
            damaged += bool(everything.problems) or len(History(path)) < folder.load()["steps"]
            seen.append(np.asarray(everything[:].next_obs))
        erased = sum(not np.array_equal(new[: len(old)], old) for old, new in pairwise(seen))
        steps = run.resume(path, Limits(folder.load()["steps"] + 500))["steps"]
        live = np.asarray(History(path)[:].next_obs)[:, 0]
        once_each = len(live) == len(np.unique(live, axis=0)) == steps
        yield {
            "kills": kills,
            "steps": steps,
            "superseded": len(History(path, superseded=True)) - steps,
            "damaged": damaged,
            "erased": erased,
            "ok": once_each and not damaged and not erased,
        }
