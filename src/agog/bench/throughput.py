"""Transitions a second of scoring plus learning, beside RLeXplore's on the same stream."""

import json
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from agog.bench import rivals
from agog.curiosity import Curiosity
from agog.errors import AgogError, choose
from agog.plots import Chart, Series
from agog.rewards.building import reward_class
from agog.transitions import Transitions

ACTIONS = 6
MODULES = {
    "rnd": "RND",
    "icm": "ICM",
    "disagreement": "Disagreement",
    "e3b": "E3B",
    "ride": "RIDE",
    "re3": "RE3",
    "pseudo-counts": "PseudoCounts",
    "ngu": "NGU",
}


class Load(NamedTuple):
    """A stream of random observations. Each block is scored, then learned from in one pass."""

    space: spaces.Box
    envs: int
    rows: int
    blocks: int
    timed: int  # the last blocks; the earlier ones fill caches and memories
    end_rate: float = 1 / 200


_VECTORS = spaces.Box(-np.inf, np.inf, (64,))
LOADS = {
    "vectors": Load(_VECTORS, envs=16, rows=128, blocks=12, timed=5),
    "pixels": Load(spaces.Box(0, 255, (4, 84, 84), np.uint8), envs=16, rows=32, blocks=3, timed=2),
    "endless": Load(_VECTORS, envs=1, rows=2000, blocks=50, timed=5, end_rate=0),
}


def measure(
    loads: Sequence[str], rewards: Sequence[str], rlexplore_python: str | None = None
) -> list[dict[str, Any]]:
    """One row for each load and reward. Times are this process's CPU time, on one thread.

    In the one episode of "endless", `slowdown` is the last steps' cost over that of the steps from
    4,000 to 14,000.
    """
    chosen = {name: choose("throughput task", name, LOADS) for name in loads}
    for reward in rewards:
        reward_class(reward)
    python = rlexplore_python and rivals.interpreter(rlexplore_python, "--rlexplore-python")
    torch.set_num_threads(1)
    rows = []
    for name, load in chosen.items():
        stream, rivalled = _stream(load), python and load.end_rate
        theirs = _rlexplore(python, stream, rewards) if python and rivalled else {}
        for reward in rewards:
            seconds = _seconds(reward, load, stream)
            row = {"task": name, "reward": reward, "per_second": _rate(load, seconds)}
            if reward in theirs:
                rate = _rate(load, theirs[reward])
                row |= {"rlexplore_per_second": rate, "ratio": _rate(load, seconds) / rate}
            if not load.end_rate:
                row["slowdown"] = _rate(load, seconds[: 2 + load.timed]) / _rate(load, seconds)
            rows.append(row)
    return rows


def charts(rows: Sequence[dict[str, Any]]) -> list[Chart]:
    """A bar chart for each load."""
    panels = []
    for task in dict.fromkeys(row["task"] for row in rows):
        series = []
        for name, key in (("agog", "per_second"), ("RLeXplore", "rlexplore_per_second")):
            if bars := {r["reward"]: r[key] for r in rows if r["task"] == task and key in r}:
                series.append(Series(name, list(bars), list(bars.values())))
        panels.append(Chart(task, "", "transitions/s", series, kind="bar"))
    return panels


def _rate(load: Load, seconds: Sequence[float]) -> float:
    return load.envs * load.rows / float(np.median(seconds[-load.timed :]))


def _stream(load: Load) -> dict[str, Any]:
    rng, lead = np.random.default_rng(0), (load.rows * load.blocks, load.envs)
    size = (lead[0] + 1, load.envs, *load.space.shape)
    pixels = load.space.dtype == np.uint8
    return {
        "seen": rng.integers(256, None, size, np.uint8)
        if pixels
        else rng.standard_normal(size, "f"),
        "actions": rng.integers(ACTIONS, size=lead),
        "ends": rng.random(lead) < load.end_rate,
        "rows": load.rows,
    }


def _seconds(reward: str, load: Load, stream: dict[str, Any]) -> list[float]:
    ends, size = stream["ends"], load.envs * load.rows
    engine = Curiosity(
        load.space, spaces.Discrete(ACTIONS), load.envs, reward=reward, learn_every=size
    )
    steps = Transitions(
        obs=stream["seen"][:-1],
        action=stream["actions"],
        next_obs=stream["seen"][1:],
        reward=np.zeros(ends.shape),
        terminated=ends,
        truncated=np.zeros_like(ends),
    )
    taken = []
    for start in range(0, len(ends), load.rows):
        started = time.process_time()
        engine.observe(steps[start : start + load.rows])
        taken.append(time.process_time() - started)
    return taken


def _rlexplore(python: str, stream: dict[str, Any], rewards: Sequence[str]) -> dict[str, list]:
    shared = [reward for reward in rewards if reward in MODULES]
    with TemporaryDirectory() as scratch:
        np.savez(path := Path(scratch, "stream.npz"), **stream)
        script = rivals.SCRIPTS / "time_rlexplore.py"
        command = [python, str(script), str(path), *(MODULES[reward] for reward in shared)]
        done = subprocess.run(command, env=rivals.one_thread(), capture_output=True, text=True)
    if done.returncode:
        raise AgogError(f"RLeXplore failed: {' '.join(done.stderr.splitlines()[-3:])}")
    return dict(zip(shared, json.loads(done.stdout.splitlines()[-1]), strict=True))
