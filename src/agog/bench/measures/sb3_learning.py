"""Steps to 90% success for Stable-Baselines3, plain or curious, with the same settings."""

import time
from collections import deque
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import torch

from agog.bench.measures import Rows
from agog.envs.task import Task
from agog.errors import choose, require
from agog.sb3 import curious
from agog.settings import checked
from agog.spaces import Layout

sb3 = require("stable_baselines3", "sb3")

PPO_SETTINGS = {
    "n_steps": 128,
    "batch_size": 256,
    "n_epochs": 4,
    "ent_coef": 0.01,
    "learning_rate": 1e-3,
}
SAC_SETTINGS = {
    "train_freq": 16,
    "gradient_steps": 4,
    "policy_kwargs": {"net_arch": [64, 64]},
    "learning_rate": 1e-3,
}
# name: environment, noise, algorithm, step limit
TASKS = {
    "doorkey": ("MiniGrid-DoorKey-8x8-v0", None, sb3.PPO, 1_500_000),
    "keycorridor": ("MiniGrid-KeyCorridorS3R3-v0", None, sb3.PPO, 1_500_000),
    "remote": ("MiniGrid-KeyCorridorS3R3-v0", "remote", sb3.PPO, 1_500_000),
    "mountaincar": ("MountainCar-v0", None, sb3.PPO, 1_500_000),
    "continuous": ("MountainCarContinuous-v0", None, sb3.SAC, 50_000),
}


class UntilSolved:
    """A callback that stops when 90% of a window of episodes end at the goal."""

    def __init__(self, window: int) -> None:
        self.window = window
        self.wins: deque[bool] = deque(maxlen=window)

    @property
    def solved(self) -> bool:
        return len(self.wins) == self.window and sum(self.wins) >= 0.9 * self.window

    def __call__(self, local: dict[str, Any], _: object) -> bool:
        for env in np.flatnonzero(local["dones"]):
            self.wins.append(not local["infos"][env]["TimeLimit.truncated"])
        return not self.solved


def make_env(name: str, noise: str | None) -> gym.Env:
    """MiniGrid becomes a flat one-hot Box, which is all that the engine gets to see."""
    env = Task(name, noise=noise).make()
    layout = Layout.of_observations(env.observation_space)
    if not layout.shape.sizes:
        return env
    starts, size = np.array(layout.shape.offsets[:-1]), layout.shape.offsets[-1]

    def one_hot(obs: Any) -> np.ndarray:
        out = np.zeros(size, np.float32)
        out[starts + np.concatenate([np.ravel(obs[part.name]) for part in layout.parts])] = 1
        return out

    return gym.wrappers.TransformObservation(env, one_hot, gym.spaces.Box(0, 1, (size,)))


def make_model(task: str, learner: str, seed: int) -> Any:
    from stable_baselines3.common.env_util import make_vec_env

    name, noise, algorithm, _ = TASKS[task]
    settings, num_envs = (PPO_SETTINGS, 16) if algorithm is sb3.PPO else (SAC_SETTINGS, 1)
    envs = make_vec_env(lambda: make_env(name, noise), num_envs, seed=1000 * seed)
    return (curious(algorithm) if learner == "curious" else algorithm)(
        "MlpPolicy", envs, seed=seed, **settings
    )


def measure(
    task: Annotated[str, f"One of {', '.join(TASKS)}."],
    learner: Annotated[str, "plain or curious."],
    seeds: Annotated[list[int], "A run is made with each."],
    *,
    steps: Annotated[int | None, "Give up here, in place of the task's own limit."] = None,
) -> Rows:
    *_, algorithm, limit = choose("task", task, TASKS)
    checked("learner", learner, str, choices=("plain", "curious"))
    torch.set_num_threads(1)
    for seed in seeds:
        model, started = make_model(task, learner, seed), time.process_time()
        stop = UntilSolved(100 if algorithm is sb3.PPO else 10)
        model.learn(steps or limit, stop)
        row = {"task": task, "learner": learner, "seed": seed, "solved": stop.solved}
        row |= {"steps": model.num_timesteps, "success": np.mean(stop.wins) if stop.wins else None}
        yield row | {"cpu_seconds": time.process_time() - started}
