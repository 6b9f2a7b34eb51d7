"""The memory of `agog train`: its peak on large spaces, and its growth over a long run."""

import json
import os
import tempfile
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from agog.bench.measures import Row, Rows, _process
from agog.checkpoint.run_folder import RunFolder
from agog.settings import checked

MAX_PEAK = 3000  # MB
MAX_GROWTH = 50  # MB, from 1M steps to 10M
EPISODE = 2000  # steps


def picture(height: int, width: int) -> Box:
    return Box(0, 255, (height, width, 3), np.uint8)


# observations, actions, steps
CASES: dict[str, tuple[gym.Space, int, int]] = {
    "256x256": (picture(256, 256), 2, 20_000),
    "512x512": (picture(512, 512), 2, 10_000),
    "240x320-dict": (Dict(screen=picture(240, 320), gamevariables=Box(0, 1, (2,))), 2, 20_000),
    "84x84x4": (Box(0, 255, (4, 84, 84), np.uint8), 2, 80_000),
    "100k-floats": (Box(-9, 9, (100_000,)), 2, 10_000),
    "4000-doubles": (Box(-9, 9, (4000,), np.float64), 2, 80_000),
    "100k-actions": (Box(-9, 9, (8,)), 100_000, 100_000),
}


class Halves(gym.Env):
    """Pays 1 for an action from the half that the observation's brighter half names.

    A marker walks about too, so that an episode has many observations to remember.
    """

    action_space: Discrete

    def __init__(self, case: str) -> None:
        self.observation_space, actions, _ = CASES[case]
        self.action_space = Discrete(actions)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.age = 0
        return self._next(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        reward = float(2 * action // self.action_space.n == self.cue)
        self.age += 1 + int(action) % 2
        return self._next(), reward, False, False, {}

    def _next(self) -> Any:
        self.cue = int(self.np_random.integers(2))
        return self._drawn(self.observation_space)

    def _drawn(self, space: Any) -> Any:
        if isinstance(space, Dict):
            return {key: self._drawn(part) for key, part in space.items()}
        values, unit = np.zeros(np.prod(space.shape), space.dtype), space.high.flat[0] / 3
        values.reshape(2, -1)[self.cue] = unit
        start = len(values) * (self.age % 997) // 1100
        values[start : start + len(values) // 11] += space.dtype.type(unit * (self.age % 7 + 1) / 7)
        return values.reshape(space.shape)


gym.register("Halves-v0", f"{__name__}:Halves", max_episode_steps=EPISODE)


def train(env: str, steps: int, *flags: str) -> tuple[list[Row], float, np.ndarray]:
    """Return the run's metrics, its peak in MB, and (steps, MB) as it went."""

    def poll(pid: int) -> None:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        if pages and metrics.exists() and (lines := metrics.read_text().split("\n")[:-1]):
            trail.append((json.loads(lines[-1])["steps"], pages * os.sysconf("SC_PAGE_SIZE") / 1e6))

    trail: list[tuple[int, float]] = []
    with tempfile.TemporaryDirectory() as out:
        metrics = Path(out, "metrics.jsonl")
        run = _process.agog("train", env, "--steps", steps, "--out", out, *flags, poll=poll)
        return RunFolder(out).read_metrics(), run.megabytes, np.reshape(trail, (-1, 2))


def peak(case: str, steps: int | None) -> Row:
    kwargs = json.dumps({"case": case})
    rows, most, _ = train(f"{__name__}:Halves-v0", steps or CASES[case][2], "--env-kwargs", kwargs)
    right = np.mean([row["task_reward"] for row in rows[-len(rows) // 5 :]])
    return {
        "case": case,
        "peak_megabytes": most,
        "late_actions_right": right,
        "ok": most < MAX_PEAK,
    }


def growth(steps: int) -> Row:
    _, _, trail = train("CartPole-v1", steps)
    near = [trail[abs(trail[:, 0] - at) < steps / 40, 1] for at in (steps / 10, steps)]
    early, late = (float(np.median(sizes)) if len(sizes) else np.nan for sizes in near)
    row = {"case": "growth", "megabytes_at_a_tenth": early, "megabytes_at_the_end": late}
    return row | {"ok": late - early < MAX_GROWTH}


def measure(
    cases: Annotated[list[str] | None, f"{', '.join(CASES)} or growth. By default, all."] = None,
    *,
    steps: Annotated[int | None, "For every case, in place of its own."] = None,
) -> Rows:
    known = (*CASES, "growth")
    for case in [checked("case", case, str, choices=known) for case in cases or known]:
        yield growth(steps or 10_000_000) if case == "growth" else peak(case, steps)
