"""Rooms and score in Montezuma's Revenge: python benchmarks/montezuma.py REWARD SEED [options].

Prints a line of JSON after each rollout. The room is read from the console's RAM, for this count
alone. ALE's vector environment hides the RAM, so each game here runs in a process of its own.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym

from agog.envs.task import Task
from agog.training.config import Limits, RunConfig
from agog.training.run import train

ROOM = 3  # its address in the RAM


class Rooms(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.rooms, self.score, self.best = set(), 0.0, 0.0

    def step(self, action):
        obs, reward, terminated, truncated, _ = self.env.step(action)
        self.rooms.add(int(self.unwrapped.ale.getRAM()[ROOM]))
        self.best = max(self.best, self.score + reward)
        self.score = 0.0 if terminated or truncated else self.score + reward
        return obs, reward, terminated, truncated, {}


class Watched(Task):
    def make_vector(self, num_envs, *_, **__):
        makers = [lambda: Rooms(self.make())] * num_envs
        Watched.envs = gym.vector.AsyncVectorEnv(makers, copy=False, context="fork")
        return Watched.envs


def report(plan, row):
    figures = {key: row[key] for key in ("steps", "seconds", "episodes", "return")}
    figures["rooms"] = sorted(set().union(*Watched.envs.get_attr("rooms")))
    figures["best"] = max(Watched.envs.get_attr("best"))
    print(json.dumps({"reward": plan.reward, "seed": plan.seed, **figures}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reward")
    parser.add_argument("seed", type=int)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    plan = RunConfig(
        Watched("ALE/MontezumaRevenge-v5"),
        Limits(args.steps),
        args.reward,
        seed=args.seed,
        threads=2,
        backend="gymnasium",
        device=args.device,
        history=False,
    )
    with TemporaryDirectory() as scratch:
        train(plan, Path(scratch, "run"), report)
