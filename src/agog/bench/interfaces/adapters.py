"""Steps `count` envs `rows` times through each adapter; or, unless `on`, without it."""

from functools import partial
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv

import agog
from agog.bench.interfaces.inputs import ACTIONS, FLOATS, Walk
from agog.bench.interfaces.runner import Work

ROLLOUT = 32


def _makers(count: int) -> list[Any]:
    return [partial(Walk, seed) for seed in range(count)]


def _actions(count: int, rows: int) -> np.ndarray:
    return np.random.default_rng(0).integers(ACTIONS.n, size=(rows, count))


def wrapper(count: int, rows: int, on: bool) -> Work:
    envs: Any = SyncVectorEnv(_makers(count))
    envs = agog.CuriosityReward(envs) if on else envs
    envs.reset()

    def work() -> None:
        for action in _actions(count, rows):
            envs.step(action)

    return work


def recorder(count: int, rows: int, on: bool) -> Work:
    envs, engine = SyncVectorEnv(_makers(count)), agog.Curiosity(FLOATS, ACTIONS, count)
    record = agog.Recorder(envs, envs.reset()[0])

    def work() -> None:
        for action in _actions(count, rows):
            outcome = envs.step(action)
            if on:
                record.step(action, *outcome)
            if len(record) == ROLLOUT:
                engine.observe(record.take())

    return work


def ppo(count: int, rows: int, on: bool) -> Work:
    """PPO gives up each update at once, so that its own time hides less."""
    return _sb3("PPO", count, rows, on, n_steps=ROLLOUT, batch_size=ROLLOUT, target_kl=1e-12)


def dqn(count: int, rows: int, on: bool) -> Work:
    """A policy without hidden layers, for the same reason."""
    settings = {"buffer_size": count * rows, "policy_kwargs": {"net_arch": []}}
    return _sb3("DQN", count, rows, on, learning_starts=0, **settings)


def _sb3(name: str, count: int, rows: int, on: bool, **settings: Any) -> Work:
    algorithm = resolve_name(f"stable_baselines3:{name}")
    envs = import_module("stable_baselines3.common.vec_env").DummyVecEnv(_makers(count))
    kind = resolve_name("agog.sb3:curious")(algorithm) if on else algorithm
    return partial(kind("MlpPolicy", envs, seed=0, device="cpu", **settings).learn, count * rows)


def torchrl(count: int, rows: int, on: bool) -> Work:
    from torchrl.envs import GymWrapper, TransformedEnv

    envs = GymWrapper(SyncVectorEnv(_makers(count), autoreset_mode="SameStep"))
    env = TransformedEnv(envs, resolve_name("agog.torchrl:CuriosityTransform")() if on else None)
    return partial(env.rollout, rows, break_when_any_done=False)
