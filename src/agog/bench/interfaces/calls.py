"""For the public calls: each function makes an input of size `n`, and returns the work."""

import shutil
from collections import deque
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch.utils.data import BatchSampler

import agog
from agog import art
from agog.bench.interfaces import inputs
from agog.bench.interfaces.inputs import ACTIONS, FLOATS
from agog.bench.interfaces.runner import Work
from agog.envs.task import Task
from agog.models.dirichlet import DirichletModel, Numbering
from agog.spaces import Layout
from agog.steps import Steps

ENVS, ROLLOUT, BATCH = 16, 128, 256


def _each(function: Callable[[Any], Any], items: Any) -> Work:
    return lambda: deque(map(function, items), maxlen=0)


def observe(space: gym.Space, n: int, **options: Any) -> Work:
    engine, steps = agog.Curiosity(space, ACTIONS, ENVS, **options), inputs.stream(space, n)
    starts = range(0, len(steps.reward), ROLLOUT)
    return _each(lambda start: engine.observe(steps[start : start + ROLLOUT]), starts)


def observe_wide(n: int) -> Work:
    return observe(gym.spaces.Box(-1, 1, (n,)), 4096)


def _taught(transitions: int = 4096, envs: int = ENVS) -> Any:
    engine = agog.Curiosity(FLOATS, ACTIONS, envs)
    engine.observe(inputs.stream(FLOATS, transitions, envs))
    return engine


def score(n: int, episodic: bool) -> Work:
    return partial(_taught().score, inputs.stream(FLOATS, n), episodic)


def features(n: int) -> Work:
    engine = _taught()
    return _each(lambda _: engine.features(), range(n))


def save_engine(n: int) -> Work:
    engine = _taught(32 * n, n)
    return lambda: (engine.save("engine.agog"), agog.Curiosity.load("engine.agog"))


def check_reward(n: int) -> Work:
    return partial(agog.check_reward, "wonder", gym.spaces.Box(-1, 1, (n,)), ACTIONS)


def resume(n: int) -> Work:
    shutil.copytree(inputs.run(n), "run")
    return partial(inputs.agog, f"train --resume run --steps {n + 1}".split())


def policy(n: int) -> Work:
    run, obs = inputs.run(1000), Task(inputs.TASK).make().reset(seed=0)[0]
    return lambda: _each(agog.load_policy(run), [obs] * n)()


def history(n: int, read: Callable[[Any], Any]) -> Work:
    run = inputs.run(n)
    return lambda: read(agog.History(run))


def observer(n: int, saved: bool = False) -> Work:
    reader: Any = agog.Observer()
    text = inputs.text(n)
    if not saved:
        return lambda: (reader.interestingness(text), reader.learn(text), reader.beauty(text))
    reader.learn(text)
    return lambda: (reader.save("reader.agog"), agog.Observer.load("reader.agog"))


def sampler(n: int, sources: int | None = None) -> Work:
    losses = torch.rand(BATCH, generator=torch.Generator().manual_seed(0))

    def two_epochs() -> None:
        drawer = agog.CuriousSampler(n, None if sources is None else np.arange(n) % sources)
        for _ in range(2):
            for batch in BatchSampler(drawer, BATCH, drop_last=False):
                drawer.update(losses[: len(batch)])

    return two_epochs


def world_model(name: str, n: int) -> Work:
    counted = name == "dirichlet:DirichletModel"
    space = gym.spaces.Discrete(64) if counted else FLOATS
    seen, acts = Layout.of_observations(space), Layout.of_actions(ACTIONS)
    shapes, steps = (seen.shape, acts.shape), Steps.check(inputs.stream(space, n), seen, acts)
    if counted:
        return _taught_and_asked(DirichletModel(Numbering(*shapes)), steps)
    kind = resolve_name(f"agog.models.{name}")
    return _taught_and_asked(kind(*shapes, np.random.default_rng(0)), steps)


def sequence_model(name: str, options: tuple, n: int) -> Work:
    symbols = np.frombuffer(inputs.text(n).encode(), np.uint8) % 16
    return _taught_and_asked(resolve_name(f"agog.models.{name}")(16, *options), symbols.astype(int))


def _taught_and_asked(model: Any, data: Any) -> Work:
    return lambda: (model.learn(data), model.bits(data))


def drawing(n: int) -> Work:
    petal = art.Arc(circle=(0, 1, 0), start=(0, 0, 1), end=(0, 0, 0), sides=(0, 0))
    flower = art.Drawing((petal,) * n, turns=6, mirrored=True)
    return lambda: art.Drawing.decode(flower.encode()).svg()


class Stubborn:
    """A user's agent for the universal test."""

    def reset(self, symbols: int, seed: int) -> None:
        self.symbols, self.action = symbols, 0

    def act(self, observation: int, reward: float) -> int:
        self.action = (self.action + (reward <= 0)) % self.symbols
        return self.action


def python_agent(n: int) -> Work:
    return partial(resolve_name("agog.iq:universal_test"), [Stubborn], 1000, n, workers=1)
