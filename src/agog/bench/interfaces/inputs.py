"""Seeded inputs of any size. Those that are files are made in the current folder."""

import io
import json
import runpy
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import redirect_stderr
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from PIL import Image, ImageDraw

from agog.errors import AgogError
from agog.transitions import Transitions

TASK = "MiniGrid-DoorKey-8x8-v0"
ACTIONS = spaces.Discrete(4)
FLOATS = spaces.Box(-99, 99, (64,))
CODES = spaces.MultiDiscrete(np.tile([11, 6, 4], (7, 7, 1)))
PIXELS = spaces.Box(0, 255, (4, 84, 84), np.uint8)
EPISODE = 200  # steps
ROW_BYTES = 1000


def agog(arguments: Sequence[str], allowed: int = 0) -> None:
    """Run a command in this process. Raises unless it exits with 0, or with `allowed`."""
    sys.argv = ["agog", *arguments]
    try:
        with redirect_stderr(said := io.StringIO()):
            runpy.run_module("agog")
    except SystemExit as stop:
        if stop.code not in (0, allowed):
            raise AgogError(f"exit status {stop.code}: {said.getvalue()[-300:]}") from None


def run(steps: int) -> str:
    """A trained run. It is made once, beside the current folder, and must not be changed."""
    folder = Path("..", f"run-{steps}")
    if not folder.exists():
        agog(f"train {TASK} --steps {steps} --out {folder}".split())
    return str(folder)


def archive(steps: int) -> str:
    """That run's history, compressed."""
    path = Path("..", f"run-{steps}.agog")
    if not path.exists():
        agog(["compress", run(steps), "--out", str(path)])
    return str(path)


@cache
def _library() -> str:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(path.read_text("ascii", "ignore") for path in modules)


def text(size: int) -> str:
    """Python's own library, up to about 4 MB."""
    return _library()[:size]


def written(name: str, content: str) -> str:
    Path(name).write_text(content)
    return name


def rows(count: int) -> str:
    """A JSON Lines file, cut from all over the library."""
    starts = np.random.default_rng(0).integers(len(_library()) - ROW_BYTES, size=count)
    lines = (json.dumps({"text": _library()[start : start + ROW_BYTES]}) for start in starts)
    return written("rows.jsonl", "\n".join(lines))


def picture(pixels: int) -> str:
    """A square of black blots, the same at any size."""
    side = int(pixels**0.5)
    image = Image.new("L", (side, side), 255)
    for x, y, width, height in np.random.default_rng(0).uniform(0.02, 0.2, (30, 4)) * side:
        ImageDraw.Draw(image).ellipse((4 * x, 4 * y, 4 * x + width, 4 * y + height), 0)
    image.save("blots.png")
    return "blots.png"


def stream(space: spaces.Space, transitions: int, envs: int = 16) -> Transitions:
    """Observations that are drawn afresh at each step: nothing recurs, which costs the most."""
    lead, rng = (max(transitions // envs, 1), envs), np.random.default_rng(0)
    row = batch_space(space, envs)
    row.seed(0)
    seen = np.array([row.sample() for _ in range(lead[0] + 1)])
    return Transitions(
        obs=seen[:-1],
        action=rng.integers(ACTIONS.n, size=lead),
        next_obs=seen[1:],
        reward=np.zeros(lead),
        terminated=rng.random(lead) < 1 / EPISODE,
        truncated=np.zeros(lead, bool),
    )


@cache
def _walks() -> np.ndarray:
    rng = np.random.default_rng(0)
    moves = 0.1 * rng.standard_normal((ACTIONS.n, *FLOATS.shape), "f")
    return moves[rng.integers(len(moves), size=(1024, EPISODE + 1))].cumsum(1)


class Walk(gym.Env):
    """Replays random walks of 64 floats, at almost no cost."""

    observation_space, action_space = FLOATS, ACTIONS

    def __init__(self, seed: int = 0) -> None:
        self.walks, self.number, self.age = _walks(), seed, 0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        self.number, self.age = (self.number + 101) % len(self.walks), 0
        return self.walks[self.number, 0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.age += 1
        return self.walks[self.number, self.age], 0.0, False, self.age == EPISODE, {}
