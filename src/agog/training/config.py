"""What a run is asked to do. It is stored in the run's folder, and resumed from there."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from agog.envs.success import SuccessRule
from agog.envs.task import Task
from agog.errors import AgogError, unknown
from agog.settings import checked
from agog.training.goal import Goal

DEFAULT_STEPS = 1_000_000
STEPS_TO_SUCCEED = 10_000_000  # so that an unreachable success does not run for ever
ENGINE_OPTIONS = ("weight", "normalize", "learn_every")


@dataclass(frozen=True)
class Limits:
    """The first limit reached stops a run. `steps` is the run's total; `minutes` a command's."""

    steps: int | None = None
    minutes: float | None = None
    until_success: float | None = None
    until_return: float | None = None

    def __post_init__(self) -> None:
        for name, kind, low, high in (
            ("steps", int, 1, math.inf),
            ("minutes", float, 1e-6, math.inf),
            ("until_success", float, 0, 1),
            ("until_return", float, -math.inf, math.inf),
        ):
            if getattr(self, name) is not None:
                checked(name, getattr(self, name), kind, low, high)
        if None not in (self.until_success, self.until_return):
            raise AgogError("give one goal: --until-success or --until-return")

    @property
    def goal(self) -> Goal | None:
        if self.until_success is None and self.until_return is None:
            return None
        return Goal(self.until_success, self.until_return)

    @property
    def max_steps(self) -> float:
        if self.steps is not None or self.minutes is not None:
            return self.steps or math.inf
        return DEFAULT_STEPS if self.goal is None else STEPS_TO_SUCCEED


@dataclass(frozen=True)
class RunConfig:
    """A task, a learner and their settings.

    Attributes:
        success: "info:KEY", "terminated" or a return to reach, in place of the default rule.
        overrides: Settings by name: the agent's, the engine's, or `reward.` and the reward's.
    """

    task: Task
    limits: Limits = Limits()
    reward: str = "wonder"
    agent: str = "ppo"
    seed: int = 0
    threads: int = 1
    backend: str = "auto"
    device: str = "cpu"
    history: bool = True
    tensorboard: bool = False
    success: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        checked("seed", self.seed, int)
        checked("threads", self.threads, int, low=1, high=1024)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "RunConfig":
        try:
            return cls(**{**data, "task": Task(**data["task"]), "limits": Limits(**data["limits"])})
        except (KeyError, TypeError) as error:
            raise AgogError(f"the run's settings are damaged ({error})") from error

    def to_json(self) -> dict[str, Any]:
        # `asdict` would copy the user's env.
        return asdict(replace(self, task=Task(""))) | {"task": self.task.describe()}

    def success_rule(self) -> SuccessRule:
        return SuccessRule(self.success, self.task.threshold)

    def split_overrides(self, agent: type, reward: type) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the agent's overrides and the engine's, given the two classes of settings."""
        agents = [entry.name for entry in fields(agent)]
        engines = [*ENGINE_OPTIONS, *(f"reward.{entry.name}" for entry in fields(reward))]
        for name in self.overrides.keys() - {*agents, *engines}:
            raise unknown("setting", name, agents + engines)
        given = self.overrides.items()
        return (
            {name: value for name, value in given if name in agents},
            {name.removeprefix("reward."): value for name, value in given if name in engines},
        )
