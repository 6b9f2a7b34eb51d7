"""What a run is asked to do. It is stored in the run's folder, and resumed from there."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv
from torch import nn

from agog.agents import AGENTS
from agog.agents.base import Agent, check_agent
from agog.checkpoint.forms import Misfit
from agog.envs.success import SuccessRule
from agog.envs.task import Task
from agog.errors import AgogError, unknown
from agog.rewards import REWARDS
from agog.rewards.base import Reward
from agog.rewards.building import reward_class
from agog.settings import checked, resolve
from agog.training.goal import Goal

DEFAULT_STEPS = 1_000_000
STEPS_TO_SUCCEED = 10_000_000  # so that an unreachable success does not run for ever
ENGINE_OPTIONS = ("weight", "normalize", "learn_every", "noise_filter")
NETWORKS = "network", "encoder"
# What a user may bring: the base class, and the built-in names.
PARTS: dict[str, tuple[type, Mapping[str, str]]] = {
    "agent": (Agent, AGENTS),
    "reward": (Reward, REWARDS),
    **dict.fromkeys(NETWORKS, (nn.Module, {})),
}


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
        classes: Those of the `PARTS` that were given as objects. The folder keeps only their names.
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
    network: str | None = None
    encoder: str | None = None
    bonus_keys: Sequence[str] | None = None
    workers: int = 0
    action_masks: bool = True
    classes: Mapping[str, type] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        checked("seed", self.seed, int)
        checked("threads", self.threads, int, low=1, high=1024)
        checked("workers", self.workers, int, high=1024)
        if self.task.sparse and str(self.success).startswith("info:"):  # that flag is paid
            key = str(self.success).removeprefix("info:").partition("@")[0]
            object.__setattr__(self, "task", replace(self.task, sparse=key))

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "RunConfig":
        try:
            task, limits = Task(**data["task"]), Limits(**data["limits"])
            return cls(**{**data, "task": task, "limits": limits}, classes={})
        except (KeyError, TypeError) as error:
            raise AgogError(f"the run's settings are damaged ({error})") from error

    def to_json(self) -> dict[str, Any]:
        told = {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.repr}
        return told | {"task": self.task.describe(), "limits": asdict(self.limits)}

    def success_rule(self) -> SuccessRule:
        return SuccessRule(self.success, self.task.threshold)

    def given(self, kind: str) -> Any:
        """One of the `PARTS` as the user gave it: a class, a name or None."""
        return self.classes.get(kind, getattr(self, kind))

    def part(self, kind: str) -> Any:
        """The class of the agent, reward, network or encoder, imported if need be; or None."""
        name, (base, built_in) = self.given(kind), PARTS[kind]
        if not isinstance(name, str):
            return name
        if ":" not in name and not built_in:
            raise AgogError(f"the {kind} must be a class or module:Class, not {name!r}")
        return resolve(kind, name, built_in, base)

    def with_parts(self, given: Mapping[str, Any]) -> "RunConfig":
        """This plan with these names or classes, by kind. None means not given."""
        names: dict[str, Any] = {}
        classes = dict(self.classes)
        for kind, part in given.items():
            if isinstance(part, str):
                names[kind] = part
                classes.pop(kind, None)
            elif isinstance(part, type) and PARTS[kind][0] in part.__mro__[1:]:
                names[kind], classes[kind] = part.__qualname__, part
            elif part is not None:
                base = "torch.nn.Module" if kind in NETWORKS else f"agog.{kind.title()}"
                raise AgogError(f"the {kind} must be a subclass of {base}, not {part!r:.80}")
        return replace(self, classes=classes, **names)

    def given_again(
        self, given: Mapping[str, Any], needed: Collection[str] = PARTS, imports: bool = True
    ) -> "RunConfig":
        """A stored plan with the user's classes. With `imports`, a `module:Class` is found anew."""
        for kind in needed:
            name, part = getattr(self, kind), given.get(kind)
            if not self._is_own(kind) and part not in (None, name):
                has = f"the {kind} {name!r}" if name else f"no {kind} of its own"
                raise AgogError(f"this run has {has}; leave out: {kind}")
            found = part is not None or kind in self.classes or (imports and ":" in str(name))
            if self._is_own(kind) and not found:
                raise AgogError(
                    f"this run has its own {kind}, {name}. Give it again as {kind}=CLASS"
                    + (f" or --{kind} module:Class" if imports else ": a file causes no import")
                )
        return self.with_parts(given)

    @contextmanager
    def fitting(self, *kinds: str) -> Iterator[None]:
        """Where stored weights do not fit a user's class, the class is the likelier fault."""
        try:
            yield
        except Misfit as error:
            if not (own := [f"{k} {getattr(self, k)}" for k in kinds if self._is_own(k)]):
                raise
            cause = f"the {' or the '.join(own)} does not fit the run's checkpoint"
            raise AgogError(f"{cause}: {error.detail}") from error

    def _is_own(self, kind: str) -> bool:
        return getattr(self, kind) not in (None, *PARTS[kind][1])

    def setting_names(self) -> list[str]:
        return [name for names in self._setting_names() for name in names]

    def _setting_names(self) -> tuple[list[str], list[str]]:
        check_agent(agent := self.part("agent"))
        rewards = fields(reward_class(self.part("reward")).Settings)
        engines = [*ENGINE_OPTIONS, *(f"reward.{entry.name}" for entry in rewards)]
        return [entry.name for entry in fields(agent.Settings)], engines

    def split_overrides(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the agent's overrides and the engine's."""
        agents, engines = self._setting_names()
        for name in self.overrides.keys() - {*agents, *engines}:
            raise unknown("setting", name, agents + engines)
        given = self.overrides.items()
        return (
            {name: value for name, value in given if name in agents},
            {name.removeprefix("reward."): value for name, value in given if name in engines},
        )


def task_again(stored: Task, env: Any, env_kwargs: dict[str, Any] | None) -> Task:
    """A run's task in the env that is given, if any. Its arguments stay with the env's name."""
    if env is None and (env_kwargs is None or not (stored.named or stored.source is not None)):
        return stored
    if env is None:
        env = stored.env if stored.named else stored.source
    same = Task.of(env).bare_name == stored.bare_name
    if env_kwargs is None and same and not isinstance(env, gym.Env | VectorEnv):
        stored.check_kwargs("give env_kwargs again")
        env_kwargs = stored.env_kwargs
    return Task.of(env, env_kwargs, stored.noise, stored.keys, stored.sparse)
