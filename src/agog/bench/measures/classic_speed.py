"""Steps a second of the tabular experiments, and transitions a second of the classic rewards."""

import time
from collections.abc import Callable
from itertools import cycle
from typing import Annotated, Any

import numpy as np
import torch
from gymnasium import spaces

from agog import Curiosity, Transitions
from agog.bench.measures import Rows
from agog.experiments import easy_first, kills_the_cat, noisy_tv, planning, rdia
from agog.rewards.classic import REWARDS
from agog.settings import checked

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


def rate(work: Callable[[], object], amount: int, least_seconds: float) -> float:
    work()  # loads the compiled code
    started, repeats = time.perf_counter(), 0
    while time.perf_counter() < started + least_seconds:
        work()
        repeats += 1
    return amount * repeats / (time.perf_counter() - started)


def block(space: Any, rng: np.random.Generator) -> Transitions:
    lead = LEAD[0] + 1, LEAD[1]
    if isinstance(space, spaces.Box):
        seen = rng.uniform(-1, 1, lead + space.shape)
    else:
        seen = rng.integers(space.nvec if space.shape else space.n, size=lead + space.shape)
    action, zeros = rng.integers(4, size=LEAD), np.zeros(LEAD)
    ends: dict[str, Any] = {"terminated": rng.random(LEAD) < 0.01, "truncated": zeros}
    return Transitions(obs=seen[:-1], action=action, next_obs=seen[1:], reward=zeros, **ends)


def reward_rate(reward: str, space: spaces.Space, seconds: float) -> float:
    engine = Curiosity(space, spaces.Discrete(4), LEAD[1], reward=reward)
    blocks = cycle([block(space, np.random.default_rng(seed)) for seed in range(3)])
    for _ in range(4):  # until compression-progress has a full window
        engine.observe(next(blocks))
    return rate(lambda: engine.observe(next(blocks)), LEAD[0] * LEAD[1], seconds)


def measure(*, seconds: Annotated[float, "The least time for each figure."] = 0.5) -> Rows:
    checked("seconds", seconds, float, low=1e-3)
    torch.set_num_threads(1)
    for module, steps in EXPERIMENTS.items():
        name = module.__name__.rpartition(".")[2].replace("_", "-")
        yield {"experiment": name, "per_second": rate(module.run, steps, seconds)}
    for reward in REWARDS:
        rates = {name: reward_rate(reward, space, seconds) for name, space in WORLDS.items()}
        yield {"reward": reward, **rates}
