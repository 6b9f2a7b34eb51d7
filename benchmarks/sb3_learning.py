"""Steps to 90% success for Stable-Baselines3, plain and curious, with the same settings.

python benchmarks/sb3_learning.py TASK {plain,curious} SEED...
"""

import json
import sys
import time
from collections import deque

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from agog.envs.task import Task
from agog.sb3 import curious
from agog.spaces import Layout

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
    "doorkey": ("MiniGrid-DoorKey-8x8-v0", None, PPO, 1_500_000),
    "keycorridor": ("MiniGrid-KeyCorridorS3R3-v0", None, PPO, 1_500_000),
    "remote": ("MiniGrid-KeyCorridorS3R3-v0", "remote", PPO, 1_500_000),
    "mountaincar": ("MountainCar-v0", None, PPO, 1_500_000),
    "continuous": ("MountainCarContinuous-v0", None, SAC, 50_000),
}


class UntilSolved(BaseCallback):
    """Stops when 90% of a window of episodes end at the goal."""

    def __init__(self, window):
        super().__init__()
        self.wins = deque(maxlen=window)

    @property
    def solved(self):
        return sum(self.wins) >= 0.9 * self.wins.maxlen and len(self.wins) == self.wins.maxlen

    def _on_step(self):
        for env in np.flatnonzero(self.locals["dones"]):
            self.wins.append(not self.locals["infos"][env]["TimeLimit.truncated"])
        return not self.solved


def make_env(name, noise):
    """MiniGrid becomes a flat one-hot Box, which is all that the engine gets to see."""
    env = Task(name, noise=noise).make()
    layout = Layout.of_observations(env.observation_space)
    if not layout.shape.sizes:
        return env
    *starts, size = layout.shape.offsets
    starts = np.array(starts)

    def one_hot(obs):
        out = np.zeros(size, np.float32)
        out[starts + np.concatenate([np.ravel(obs[part.name]) for part in layout.parts])] = 1
        return out

    return gym.wrappers.TransformObservation(env, one_hot, gym.spaces.Box(0, 1, (size,)))


def make_model(task, learner, seed, num_envs=16):
    name, noise, algorithm, _ = TASKS[task]
    settings, num_envs = (PPO_SETTINGS, num_envs) if algorithm is PPO else (SAC_SETTINGS, 1)
    envs = make_vec_env(lambda: make_env(name, noise), num_envs, seed=1000 * seed)
    return (curious(algorithm) if learner == "curious" else algorithm)(
        "MlpPolicy", envs, seed=seed, **settings
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    task, learner, *seeds = sys.argv[1:]
    for seed in map(int, seeds):
        model, started = make_model(task, learner, seed), time.process_time()
        stop = UntilSolved(10 if isinstance(model, SAC) else 100)
        model.learn(TASKS[task][3], stop)
        result = {"task": task, "learner": learner, "seed": seed, "solved": stop.solved}
        result |= {"steps": model.num_timesteps, "success": float(np.mean(stop.wins))}
        print(
            json.dumps(result | {"cpu_seconds": round(time.process_time() - started)}), flush=True
        )
