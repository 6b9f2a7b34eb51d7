"""python time_rlexplore.py STREAM DEVICE MODULE...: prints each module's seconds for each block."""

import json
import sys
import time
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np
import torch


class Envs:
    """Stands in for a vector environment, whose spaces a module reads."""

    def __init__(self, obs: np.ndarray, actions: int) -> None:
        self.num_envs, self.unwrapped = len(obs), self
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, obs.shape[1:])
        self.action_space = gym.spaces.Discrete(actions)


def now(device: torch.device) -> float:
    """The clock for both libraries: CPU time, or wall-clock time once a GPU has done its work."""
    if device.type == "cpu":
        return time.process_time()
    torch.accelerator.synchronize(device)
    return time.perf_counter()


def seconds(name: str, stream: Any, device: torch.device) -> list[float]:
    seen, actions, ends = (
        torch.as_tensor(stream[key], device=device) for key in ("seen", "actions", "ends")
    )
    rows, taken = int(stream["rows"]), []
    module = getattr(import_module("rllte.xplore.reward"), name)(
        Envs(stream["seen"][0], int(actions.max()) + 1), device=str(device)
    )
    module.mrs = 5.0  # NGU's default, which version 1.0.1 forgets to store
    for start in range(0, len(actions), rows):
        block = slice(start, start + rows)
        samples = {
            "observations": seen[:-1][block].float(),
            "actions": actions[block],
            "rewards": torch.zeros(ends[block].shape, device=device),
            "terminateds": ends[block],
            "truncateds": torch.zeros_like(ends[block]),
            "next_observations": seen[1:][block].float(),
        }
        started = now(device)
        for row in zip(*samples.values(), strict=True):
            module.watch(*row)
        module.compute(samples)
        taken.append(now(device) - started)
    return taken


if __name__ == "__main__":
    torch.set_num_threads(1)
    # Its warm-up plays 2,560 steps of a real environment. That is start-up, and is not timed.
    import_module("rllte.common.prototype").BaseReward.init_normalization = lambda self: None
    data = dict(np.load(sys.argv[1]))
    print(json.dumps([seconds(name, data, torch.device(sys.argv[2])) for name in sys.argv[3:]]))
