"""Draws the README's picture: wonder and rnd in a maze with a noisy TV and its remote control.

python benchmarks/noisy_tv_picture.py runs/tv docs/noisy-tv.png SEEDS

Runs that are in the folder already are used as they are.
"""

import sys
from pathlib import Path

import numpy as np

from agog.envs.task import Task
from agog.report.curves import band
from agog.report.reading import Run
from agog.training.config import Limits, RunConfig
from agog.training.run import train
from agog.util import plots

TASK = Task("MiniGrid-KeyCorridorS3R3-v0", noise="remote")
STEPS = 400_000


def zapping(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """The share of each chunk's steps that pressed the remote, which is the last action."""
    chunks, remote = run.history.chunks[:-1], run.history.actions.parts[0].high[0]
    shares = [(chunk.record().read("action0") == remote).mean() for chunk in chunks]
    return np.array([chunk.start + chunk.steps for chunk in chunks]), np.array(shares)


def main(folder: Path, out: Path, seeds: int) -> None:
    watching, solving = [], []
    for colour, reward in enumerate(("wonder", "rnd")):
        runs = []
        for seed in range(seeds):
            if not (path := folder / f"{reward}-{seed}").exists():
                train(RunConfig(TASK, Limits(STEPS), reward, seed=seed), path)
            runs.append(Run(path))
            late = zapping(runs[-1])[1][-10:].mean()
            print(f"{path}: success {runs[-1].last['success']:.0%}, remote {late:.0%}", flush=True)
        watching.append(band(reward, [zapping(run) for run in runs], colour))
        solving.append(band(reward, [run.curve("steps", "success") for run in runs], colour))
    charts = [
        plots.Chart("Changing the TV's channel", "steps", "share of actions", watching),
        plots.Chart("Solving the maze", "steps", "share of recent episodes", solving),
    ]
    plots.save(charts, out)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
