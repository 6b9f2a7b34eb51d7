"""Steps a second of the tabular experiments, and transitions a second of the classic rewards."""

import time
from itertools import cycle

import numpy as np
import torch
from gymnasium import spaces

from agog import Curiosity, Transitions
from agog.experiments import easy_first, kills_the_cat, noisy_tv, planning, rdia
from agog.rewards.classic import REWARDS

LEAD = 256, 16
EXPERIMENTS = {  # the steps in a whole run of each
    noisy_tv: len(noisy_tv.AGENTS) * 50 * noisy_tv.STEPS,
    rdia: len(rdia.AGENTS) * 31 * rdia.MARKS[-1],
    easy_first: 2 * 50 * easy_first.STEPS,
    kills_the_cat: 4 * 50 * kills_the_cat.STEPS,
    planning: len(planning.AGENTS) * 51 * planning.STEPS,
}
WORLDS = {
    "Discrete(64)": spaces.Discrete(64),
    "64 floats": spaces.Box(-1, 1, (64,)),
    "7×7×3 codes": spaces.MultiDiscrete(np.tile([11, 6, 4], (7, 7, 1))),
}


def rate(work, amount, least_seconds=0.5):
    work()  # loads the compiled code
    started, repeats = time.perf_counter(), 0
    while time.perf_counter() < started + least_seconds:
        work()
        repeats += 1
    return amount * repeats / (time.perf_counter() - started)


def block(space, rng):
    lead = LEAD[0] + 1, LEAD[1]
    if isinstance(space, spaces.Box):
        seen = rng.uniform(-1, 1, lead + space.shape)
    else:
        seen = rng.integers(space.nvec if space.shape else space.n, size=lead + space.shape)
    action, zeros = rng.integers(4, size=LEAD), np.zeros(LEAD)
    ends = {"terminated": rng.random(LEAD) < 0.01, "truncated": zeros}
    return Transitions(obs=seen[:-1], action=action, next_obs=seen[1:], reward=zeros, **ends)


def reward_rate(reward, space):
    engine = Curiosity(space, spaces.Discrete(4), LEAD[1], reward=reward)
    blocks = cycle([block(space, np.random.default_rng(seed)) for seed in range(3)])
    for _ in range(4):  # until compression-progress has a full window
        engine.observe(next(blocks))
    return rate(lambda: engine.observe(next(blocks)), np.prod(LEAD))


torch.set_num_threads(1)
for module, steps in EXPERIMENTS.items():
    print(f"{module.__name__:32} {rate(module.run, steps):14,.0f} steps/s")
print("| Reward |", " | ".join(WORLDS), "|")
for name in REWARDS:
    print(f"| {name} |", " | ".join(f"{reward_rate(name, s):,.0f}" for s in WORLDS.values()), "|")
