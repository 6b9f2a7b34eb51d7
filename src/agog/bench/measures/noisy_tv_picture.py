"""Draws `wonder` and `rnd` in a maze with a noisy TV and its remote control.

Runs that are in the folder already are used as they are.
"""

from pathlib import Path
from typing import Annotated

import numpy as np

from agog.bench.measures import Rows
from agog.envs.task import Task
from agog.history import History
from agog.report.curves import band
from agog.report.reading import Run
from agog.settings import checked
from agog.training.config import Limits, RunConfig
from agog.training.run import train
from agog.util import plots

TASK = Task("MiniGrid-KeyCorridorS3R3-v0", noise="remote")


def zapping(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """The share of each chunk's steps that pressed the remote, which is the last action."""
    history = History(run.folder.path)
    chunks, remote = history.chunks[:-1] or history.chunks, history.actions.parts[0].high[0]
    shares = [(chunk.record().read("action0") == remote).mean() for chunk in chunks]
    return np.array([chunk.start + chunk.steps for chunk in chunks]), np.array(shares)


def measure(
    folder: Annotated[Path, "Where the runs are kept."],
    out: Annotated[Path, "The plot's .svg or .png file."],
    *,
    seeds: Annotated[int, "How many."] = 1,
    steps: Annotated[int, "Of each run."] = 400_000,
) -> Rows:
    checked("seeds", seeds, int, low=1)
    watching, solving = [], []
    for colour, reward in enumerate(("wonder", "rnd")):
        runs = []
        for seed in range(seeds):
            if not (path := folder / f"{reward}-{seed}").exists():
                train(RunConfig(TASK, Limits(steps), reward, seed=seed), path)
            runs.append(Run(path))
            late = zapping(runs[-1])[1][-10:].mean()
            yield {"run": str(path), "success": runs[-1].last.get("success"), "remote": late}
        watching.append(band(reward, [zapping(run) for run in runs], colour))
        solving.append(band(reward, [run.curve("steps", "success") for run in runs], colour))
    charts = [
        plots.Chart(
            "Changing the TV's channel", "steps", "share of actions", [*filter(None, watching)]
        ),
        plots.Chart(
            "Solving the maze", "steps", "share of recent episodes", [*filter(None, solving)]
        ),
    ]
    plots.save(charts, out)
