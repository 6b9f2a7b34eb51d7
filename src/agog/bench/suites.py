"""What a sweep runs: its tasks, its contenders and its seeds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from agog.errors import AgogError
from agog.settings import read_count
from agog.training.config import Limits

NOISES = ("static", "remote", "drift", "clock", "region", "sticky")


@dataclass(frozen=True)
class Trial:
    """A task, and when a run on it ends.

    Attributes:
        success: "info:KEY", "terminated" or a return to reach, in place of the default rule.
        until_success: The rate that solves it. With None a run takes all its steps.
        until_return: Or else the mean return that does.
    """

    env: str
    steps: int = 1_000_000
    noise: str | None = None
    success: str | None = None
    until_success: float | None = 0.9
    until_return: float | None = None

    @property
    def has_goal(self) -> bool:
        return self.limits().goal is not None

    def limits(self, minutes: float | None = None) -> Limits:
        return Limits(self.steps, minutes, self.until_success, self.until_return)

    @property
    def name(self) -> str:
        return self.env if self.noise is None else f"{self.env}+{self.noise}"


@dataclass(frozen=True)
class Contender:
    """A reward in agog's trainer, or an outside rival, with the settings that it overrides."""

    reward: str
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return ",".join([self.reward, *(f"{key}={value}" for key, value in self.settings.items())])


@dataclass(frozen=True)
class Suite:
    trials: tuple[Trial, ...]
    contenders: tuple[Contender, ...]
    seeds: tuple[int, ...] = (0, 1, 2)

    def trial(self, text: str) -> Trial:
        """Read `ID[+noise][@steps]`. A task that a suite knows keeps its limit and its rule."""
        parts = re.fullmatch(r"([^+@]+)(?:\+([^+@]+))?(?:@(\d[^@]*))?", text)
        if parts is None:
            raise AgogError(
                f"a task is written ID[+noise][@steps], as in CartPole-v1@50k: {text!r}"
            )
        env, noise, steps = parts.groups()
        known = [t for suite in (self, *SUITES.values()) for t in suite.trials if t.env == env]
        exact = [trial for trial in known if trial.noise == noise]
        trial = replace([*exact, *known, Trial(env)][0], noise=noise)
        return trial if steps is None else replace(trial, steps=read_count(steps))


def _grid(name: str, steps: int, noise: str | None = None) -> Trial:
    return Trial(f"MiniGrid-{name}-v0", steps, noise)


def _rewards(*names: str) -> tuple[Contender, ...]:
    return tuple(map(Contender, names))


_DOOR_KEY, _CORRIDOR = _grid("DoorKey-8x8", 1_000_000), _grid("KeyCorridorS3R3", 2_000_000)
_CAR = Trial("MountainCar-v0", 2_000_000, success="terminated")
_MAZE = _grid("ObstructedMaze-2Dlh", 3_000_000)
_BLOCKED = _grid("BlockedUnlockPickup", 2_000_000)
_DEEP_SEA = Trial("agog/DeepSea-v0", 300_000)
_PARTS = {
    "judge": False,
    "recurrence": False,
    "episodic": 0,
    "rarity": 0,
    "saving": False,
    "progress": 0,
}

SUITES = {
    "quick": Suite((_grid("DoorKey-6x6", 100_000),), _rewards("wonder", "none")),
    "minigrid": Suite(
        (
            _DOOR_KEY,
            _grid("DoorKey-16x16", 2_000_000),
            *(replace(_CORRIDOR, noise=noise) for noise in (None, "static", "remote")),
            _grid("KeyCorridorS4R3", 3_000_000),
            _grid("MultiRoom-N6", 2_000_000),
            _BLOCKED,
            _MAZE,
            Trial("MiniGrid-ObstructedMaze-2Dlhb-v1", 3_000_000),
            _CAR,
        ),
        _rewards("wonder"),
        seeds=(0, 1, 2, 3, 4),
    ),
    "noise": Suite(
        tuple(replace(t, noise=noise) for t in (_CORRIDOR, _CAR) for noise in (None, *NOISES)),
        _rewards("wonder"),
    ),
    "control": Suite(
        (
            Trial("CartPole-v1", 150_000, until_success=None),
            Trial("Acrobot-v1", 150_000, until_success=None),
            Trial("Pendulum-v1", 300_000, until_success=None),
            replace(_CAR, steps=500_000),
            Trial("MountainCarContinuous-v0", 500_000, success="terminated"),
            _DEEP_SEA,
        ),
        _rewards("wonder", "none"),
    ),
    "discrete": Suite(
        (
            *(Trial("Taxi-v4", 600_000, noise, "terminated") for noise in (None, "static")),
            Trial("CliffWalking-v1", 300_000, success="-30"),
            Trial("FrozenLake8x8-v1", 600_000, until_success=0.7),  # the ice allows about 0.9
        ),
        _rewards("wonder", "none"),
        seeds=(0, 1, 2, 3, 4),
    ),
    "confirmed": Suite(
        (
            _grid("Dynamic-Obstacles-6x6", 600_000),
            _grid("LavaCrossingS9N2", 600_000),
            _grid("DoorKey-6x6", 600_000, "sticky"),
            Trial("CartPole-v1", 500_000),
            Trial("Acrobot-v1", 500_000),
            Trial("MountainCarContinuous-v0", 500_000),
            Trial("FrozenLake8x8-v1", 600_000),
            Trial("agog/Brink-v0", 500_000),
            Trial("agog/Temptation-v0", 500_000),
        ),
        _rewards("wonder"),
    ),
    "pixels": Suite(
        (Trial("agog/PixelDoorKey-v0"), Trial("agog/PixelDoorKey-v0", noise="static")),
        _rewards("wonder", "none"),
    ),
    "steps": Suite(
        (
            replace(_DOOR_KEY, steps=300_000),
            *(replace(_CORRIDOR, steps=600_000, noise=noise) for noise in (None, "remote")),
            replace(_MAZE, steps=800_000),
            replace(_CAR, steps=200_000),
        ),
        _rewards("wonder", "rnd", "e3b", "deir", "etd"),
    ),
    "ablation": Suite(
        (
            *(replace(_CORRIDOR, steps=600_000, noise=noise) for noise in (None, "remote")),
            replace(_BLOCKED, steps=600_000),
            replace(_MAZE, steps=800_000),
            *(replace(_CAR, steps=400_000, noise=noise) for noise in (None, "region")),
            _DEEP_SEA,
        ),
        (
            Contender("wonder"),
            *(Contender("wonder", {f"reward.{part}": off}) for part, off in _PARTS.items()),
            Contender("wonder", {"see_compressor": True}),
        ),
    ),
    "records": Suite(
        (_grid("KeyCorridorS6R3", 4_000_000), Trial("MiniGrid-ObstructedMaze-Full-v1", 10_000_000)),
        _rewards("wonder"),
    ),
    "rivals": Suite(
        (_DOOR_KEY, _CORRIDOR, _CAR),
        (
            Contender("wonder"),
            Contender("wonder", {"backend": "gymnasium"}),
            *_rewards("sb3", "rlexplore", "rlexplore-repaired", "deir-authors"),
        ),
    ),
}
