"""Transitions a second of scoring plus learning, beside RLeXplore's on the same stream."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from agog.bench import rivals
from agog.bench.outside.time_rlexplore import now
from agog.engine.curiosity import Curiosity
from agog.errors import AgogError, choose
from agog.nets import checked_device
from agog.rewards.building import reward_class
from agog.transitions import Transitions
from agog.util.placement import placed
from agog.util.plots import Chart, Series

ACTIONS = 6
DEVICE_BLOCKS = 10  # a GPU picks its kernels anew for each size of batch, so it warms up slowly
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
    loads: Sequence[str],
    rewards: Sequence[str],
    rlexplore_python: str | None = None,
    device: str = "cpu",
) -> list[dict[str, Any]]:
    """One row for each load and reward. Times are this process's CPU time, on one thread.

    On a GPU they are wall-clock times, and both libraries find the stream there as tensors.

    In the one episode of "endless", `slowdown` is the last steps' cost over that of the steps from
    4,000 to 14,000.
    """
    chosen = {name: choose("throughput task", name, LOADS) for name in loads}
    for reward in rewards:
        reward_class(reward)
    python = rlexplore_python and rivals.interpreter(rlexplore_python, "--rlexplore-python")
    place = checked_device(device)
    torch.set_num_threads(1)
    rows = []
    for name, load in chosen.items():
        if place.type != "cpu" and load.blocks < DEVICE_BLOCKS:
            load = load._replace(blocks=DEVICE_BLOCKS, timed=DEVICE_BLOCKS // 2)
        stream, rivalled = _stream(load), python and load.end_rate
        theirs = _rlexplore(python, stream, rewards, device) if python and rivalled else {}
        for reward in rewards:
            seconds = _seconds(reward, load, stream, place)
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


def _seconds(reward: str, load: Load, stream: dict[str, Any], device: torch.device) -> list[float]:
    options: dict[str, Any] = {"reward": reward, "learn_every": load.envs * load.rows}
    engine = Curiosity(load.space, spaces.Discrete(ACTIONS), load.envs, device=device, **options)
    seen, actions, ends = (placed(stream[key], device) for key in ("seen", "actions", "ends"))
    steps = Transitions(
        obs=seen[:-1],
        action=actions,
        next_obs=seen[1:],
        reward=placed(np.zeros(ends.shape), device),
        terminated=ends,
        truncated=placed(np.zeros(ends.shape, bool), device),
    )
    taken = []
    for start in range(0, len(ends), load.rows):
        started = now(device)
        engine.observe(steps[start : start + load.rows])
        taken.append(now(device) - started)
    return taken


def _rlexplore(
    python: str, stream: dict[str, Any], rewards: Sequence[str], device: str
) -> dict[str, list]:
    shared = [reward for reward in rewards if reward in MODULES]
    with TemporaryDirectory() as scratch:
        np.savez(path := Path(scratch, "stream.npz"), **stream)
        script = rivals.SCRIPTS / "time_rlexplore.py"
        command = [python, str(script), str(path), device, *(MODULES[reward] for reward in shared)]
        variables = rivals.one_thread()
        if device != "cpu":  # the rivals' environment hides the GPUs
            del variables["CUDA_VISIBLE_DEVICES"]
        done = subprocess.run(
            command, env={**os.environ, **variables}, capture_output=True, text=True
        )
    if done.returncode:
        raise AgogError(f"RLeXplore failed: {' '.join(done.stderr.splitlines()[-3:])}")
    return dict(zip(shared, json.loads(done.stdout.splitlines()[-1]), strict=True))
