"""The memory of `agog train`: its peak on large spaces, and its growth over a long run.

python benchmarks/memory.py [CASE ...]

Linux only. It exits with status 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

MAX_PEAK = 3000  # MB
MAX_GROWTH = 50  # MB, from 1M steps to 10M
EPISODE = 2000  # steps


def picture(height, width):
    return Box(0, 255, (height, width, 3), np.uint8)


# observations, actions, steps
CASES = {
    "256x256": (picture(256, 256), 2, 20_000),
    "512x512": (picture(512, 512), 2, 10_000),
    "240x320-dict": (Dict(screen=picture(240, 320), gamevariables=Box(0, 1, (2,))), 2, 20_000),
    "84x84x4": (Box(0, 255, (4, 84, 84), np.uint8), 2, 80_000),
    "100k-floats": (Box(-9, 9, (100_000,)), 2, 10_000),
    "4000-doubles": (Box(-9, 9, (4000,), np.float64), 2, 80_000),
    "100k-actions": (Box(-9, 9, (8,)), 100_000, 100_000),
}


class Cue(gym.Env):
    """Pays 1 for an action from the half that the observation's brighter half names.

    A marker walks about too, so that an episode has many observations to remember.
    """

    def __init__(self, case):
        self.observation_space, actions, _ = CASES[case]
        self.action_space = Discrete(actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self._next(), {}

    def step(self, action):
        reward = float(2 * action // self.action_space.n == self.cue)
        self.age += 1 + int(action) % 2
        return self._next(), reward, False, False, {}

    def _next(self):
        self.cue = int(self.np_random.integers(2))
        return self._drawn(self.observation_space)

    def _drawn(self, space):
        if isinstance(space, Dict):
            return {key: self._drawn(part) for key, part in space.items()}
        values, unit = np.zeros(np.prod(space.shape), space.dtype), space.high.flat[0] / 3
        values.reshape(2, -1)[self.cue] = unit
        start = len(values) * (self.age % 997) // 1100
        values[start : start + len(values) // 11] += space.dtype.type(unit * (self.age % 7 + 1) / 7)
        return values.reshape(space.shape)


gym.register("Cue-v0", Cue, max_episode_steps=EPISODE)


def train(env, steps, *flags):
    """Return the run's metrics, its peak in MB, and (steps, MB) as it went."""
    with tempfile.TemporaryDirectory() as out:
        command = ["-m", "agog", "train", env, "--json", "--steps", str(steps), "--out", out]
        path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
        process = subprocess.Popen(
            [sys.executable, *command, *flags],
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": path},
        )
        metrics, trail = Path(out, "metrics.jsonl"), []
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            if pages and metrics.exists() and (lines := metrics.read_text().split("\n")[:-1]):
                megabytes = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
                trail.append((json.loads(lines[-1])["steps"], megabytes))
            time.sleep(0.5)
        if ended[1]:
            sys.exit(f"{env} failed")
        rows = [json.loads(line) for line in metrics.read_text().splitlines()]
    return rows, ended[2].ru_maxrss * 1024 / 1e6, np.array(trail)


def peak(case):
    kwargs = json.dumps({"case": case})
    rows, most, _ = train("memory:Cue-v0", CASES[case][2], "--env-kwargs", kwargs)
    right = np.mean([row["task_reward"] for row in rows[-len(rows) // 5 :]])
    print(f"{case}: peak {most:,.0f} MB, {right:.0%} of the last fifth's actions right", flush=True)
    return most < MAX_PEAK


def growth():
    _, _, trail = train("CartPole-v1", 10_000_000)
    early, late = (np.median(trail[abs(trail[:, 0] - at) < 250_000, 1]) for at in (1e6, 1e7))
    print(f"CartPole-v1: {early:,.0f} MB at 1M steps, {late:,.0f} MB at 10M")
    return late - early < MAX_GROWTH


if __name__ == "__main__":
    cases = sys.argv[1:] or [*CASES, "growth"]
    met = [growth() if case == "growth" else peak(case) for case in cases]
    sys.exit(not all(met))
