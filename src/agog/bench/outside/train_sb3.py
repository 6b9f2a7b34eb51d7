"""python train_sb3.py ENV SEED SETTINGS: Stable-Baselines3's PPO, alone or with RLeXplore.

Trains until it is stopped, and logs episodes into the current folder.
"""

import json
import sys
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

CODES = (11, 6, 3)  # MiniGrid's objects, colours and states
FIELDS = ("observations", "actions", "rewards", "terminateds", "truncateds", "next_observations")


def make(env_id: str) -> gym.Env:
    """MiniGrid's view becomes flat and one-hot: RLeXplore's convolutions do not fit 7×7 cells."""
    if not env_id.startswith("MiniGrid-"):
        return gym.make(env_id, disable_env_checker=True)
    env: Any = gym.make(f"minigrid:{env_id}", disable_env_checker=True)
    sizes = [*CODES * int(np.prod(env.observation_space["image"].shape[:2])), 4]
    offsets = np.cumsum([0, *sizes])

    def one_hot(obs: dict) -> np.ndarray:
        out = np.zeros(offsets[-1], np.float32)
        out[offsets[:-2] + obs["image"].ravel()] = out[offsets[-2] + obs["direction"]] = 1
        return out

    return gym.wrappers.TransformObservation(env, one_hot, gym.spaces.Box(0, 1, (offsets[-1],)))


class Bonus(BaseCallback):
    """Pays an RLeXplore module's bonus.

    RLeXplore's example adds it to the finished advantages and returns, so it is never discounted,
    and passes episode starts for episode ends. Repaired, it joins the rewards before advantages are
    computed, and the module sees the true ends and final observations.
    """

    def __init__(self, module: Any, repaired: bool) -> None:
        super().__init__()
        self.module, self.repaired = module, repaired
        self.rows: list[list[torch.Tensor]] = []

    def _on_step(self) -> bool:
        step = self.locals
        after, dones = step["new_obs"].copy(), step["dones"]
        if self.repaired:
            for env in np.flatnonzero(dones):
                after[env] = step["infos"][env]["terminal_observation"]
        row = [step["obs_tensor"], step["actions"], step["rewards"], dones, dones, after]
        self.rows.append([torch.as_tensor(values).clone() for values in row])
        self.module.watch(*self.rows[-1])
        return True

    def _on_rollout_end(self) -> None:
        buffer = self.locals["rollout_buffer"]
        samples = dict(zip(FIELDS, map(torch.stack, zip(*self.rows, strict=True)), strict=True))
        self.rows = []
        if self.repaired:
            buffer.rewards += self.module.compute(samples).numpy()
            buffer.compute_returns_and_advantage(self.locals["values"], self.locals["dones"])
        else:
            starts = torch.as_tensor(buffer.episode_starts)
            samples |= {"terminateds": starts, "truncateds": starts}
            bonus = self.module.compute(samples).numpy()
            buffer.advantages += bonus
            buffer.returns += bonus


def main(env_id: str, seed: int, settings: dict[str, Any]) -> None:
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    bonus, beta, repaired = (settings.pop(name, None) for name in ("bonus", "beta", "repaired"))
    module = bonus and getattr(import_module("rllte.xplore.reward"), bonus)
    seed *= 1000  # env i gets the seed plus i
    envs = make_vec_env(lambda: make(env_id), settings.pop("n_envs"), seed, monitor_dir=".")
    if settings.pop("normalize"):
        envs = VecNormalize(envs)
    network = {"net_arch": [settings.pop("width")] * 2}
    model = PPO("MlpPolicy", envs, seed=seed, device="cpu", policy_kwargs=network, **settings)
    print("Collecting rollouts", flush=True)  # some modules take steps as they are built
    model.learn(10**9, module and Bonus(module(envs, beta=beta), repaired))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3]))
