"""What a run asks of an agent."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import torch

from agog.agents.collector import Collector
from agog.agents.policy import Policy as Policy
from agog.checkpoint import Stateful
from agog.engine.units import RewardUnit
from agog.errors import AgogError
from agog.settings import setting
from agog.spaces import Layout
from agog.spaces.components import Components
from agog.steps import Steps
from agog.util.sizing import COPIES, afford, step_bytes, thinning

MAX_DENSE = 2**14
USUAL_ROLLOUT = 128  # steps of each env between two calls of `collect`, at most
STEPS_PER_ADVANCE = 4096  # by default, and so between two rows of the log


class BadAction(AgogError):
    """An agent's `act` returned what the action space does not hold."""


@dataclass(frozen=True)
class Setup:
    """What a run gives an agent. Draw every random number from `rng`."""

    observations: Layout
    actions: Layout
    settings: Any
    rng: np.random.Generator
    device: torch.device
    unit: RewardUnit = field(default_factory=RewardUnit)
    network: type[torch.nn.Module] | None = None  # the user's own, in place of the agent's
    masked: bool = False  # a loaded agent was trained with action masks


def check_dense(setup: Setup) -> None:
    """Raise if the spaces are too large for an agent that spells categories out one-hot."""
    both = setup.observations.shape.pooled() + setup.actions.shape
    if (width := sum(both.sizes) + both.reals) > MAX_DENSE:
        raise AgogError(
            f"this agent takes up to {MAX_DENSE:,} values of categories and reals, and these "
            f"spaces have {width:,}. The agent 'ppo' serves any space"
        )


@dataclass(frozen=True)
class Settings:
    num_envs: int = setting(16, low=1)
    rollout: int = setting(16, low=1)  # steps of each env between two calls of `learn`


class Agent(Stateful):
    """A learner. Write `act` and `learn`; or, for full control, `advance` and `policy`.

    Attributes:
        Settings: A dataclass of what users may set, with a field `num_envs`. The default has that
            and `rollout`, and can be derived from.
        saved: The attributes that a checkpoint keeps. By default, the modules, optimisers, tensors
            and arrays that `__init__` sets.
        setup: The layouts `observations` and `actions`, the `device`, and the user's `network`.
        settings: The run's values of `Settings`.
        rng: A NumPy generator. The run seeds PyTorch's own as well.
    """

    Settings: ClassVar[type] = Settings
    saved: ClassVar[tuple[str, ...]] = ("rng",)
    _warned = False

    def __init__(self, setup: Setup) -> None:
        self.setup, self.settings, self.rng = setup, setup.settings, setup.rng

    @classmethod
    def defaults(cls, observations: Layout, actions: Layout) -> Mapping[str, Any]:
        """Return the settings that follow from the spaces. Raise if they cannot be served."""
        return {}

    @classmethod
    def sized(
        cls, observations: Layout, actions: Layout, settings: Any, fixed: Collection[str]
    ) -> Any:
        """Return `settings` fitted to large spaces, but for the `fixed` ones. Raise if none fit."""
        thinner = thinning(step := step_bytes(observations, actions))
        if thinner > 1 and "num_envs" not in fixed:
            settings = replace(settings, num_envs=max(settings.num_envs // thinner, 1))
        needed = COPIES * settings.num_envs * USUAL_ROLLOUT * step
        afford(needed, f"{settings.num_envs:,} envs", "Lower num_envs, or use the agent 'ppo'")
        return settings

    def begin(self) -> None:
        """Prepare a new run, before its folder is made. A loaded agent is never asked."""

    @property
    def interruptible(self) -> bool:
        """Whether its episodes may be cut short now, for an evaluation."""
        return True

    def advance(self, collector: Collector) -> Mapping[str, float]:
        """Act for a while, call `collector.collect()`, and learn. Returns figures to log.

        Stop stepping as soon as `collector.stopping` is true.
        """
        start = collector.steps
        while True:
            for _ in range(self.settings.rollout):
                self.step(collector)
                if collector.stopping:
                    break
            recorded, bonus = collector.collect()
            steps, figures = Steps.check(recorded, collector.observations, collector.actions), None
            if steps.valid.any():
                figures = self.learn(steps[steps.valid], bonus[steps.valid].astype(float))
            if collector.stopping or collector.steps >= start + STEPS_PER_ADVANCE:
                self._warn_of_unsaved()
                return {} if figures is None else figures

    def step(self, collector: Collector) -> None:
        """Choose an action in each env, and take it."""
        collector.step(_acted(self, collector.obs, collector.action_mask, self.rng, True))

    def act(
        self,
        obs: Components,
        action_mask: np.ndarray | None,
        rng: np.random.Generator,
        explore: bool,
    ) -> Any:
        """Return an action for each env, as a vector environment takes them.

        Args:
            obs: Each env's `categories`, `reals` and `images`.
            action_mask: [env, action]: which are allowed. None if the task has no masks.
            rng: Draw random numbers from this.
            explore: True in training, and False in a trained policy.
        """
        raise NotImplementedError

    def learn(self, steps: Steps, bonus: np.ndarray) -> Mapping[str, Any] | None:
        """Learn from a flat batch of new transitions, in order. May return figures to log."""
        raise NotImplementedError

    def policy(self, num_envs: int, rng: np.random.Generator, greedy: bool = False) -> Policy:
        """Return a policy that acts as this agent does, with episodes of its own."""
        return ActingPolicy(self, num_envs, rng, greedy)

    def _names_nothing(self) -> bool:
        return list(super()._saved_names()) == ["rng"] and type(self).state is Agent.state

    def _saved_names(self) -> dict[str, type]:
        names = super()._saved_names()
        if not self._names_nothing():
            return names
        # Otherwise an agent that names nothing would be loaded untrained, without a word.
        return names | {name: type(self) for name, value in vars(self).items() if _learns(value)}

    def _warn_of_unsaved(self) -> None:
        """A table in a dict, or networks in a list, would be lost to a loaded policy."""
        if self._warned or not self._names_nothing():
            return
        lost = [
            name
            for name, value in vars(self).items()
            if isinstance(value, dict | list | tuple)
            and value
            and (isinstance(value, dict) or _learns(value[0]))
        ]
        if lost:
            self._warned = True
            logging.getLogger("agog").warning(
                f"agog: {type(self).__qualname__} does not save {', '.join(lost)}, so a loaded "
                "policy will lack what is learned there. Name all that it needs in the class: "
                f"saved = {(*list(self._saved_names())[1:], *lost)}"
            )


def _learns(value: Any) -> bool:
    return hasattr(value, "state_dict") or isinstance(value, np.ndarray | torch.Tensor)


class ActingPolicy(Policy):
    """The policy of an agent that has `act`."""

    def __init__(self, agent: Agent, num_envs: int, rng: np.random.Generator, greedy: bool) -> None:
        super().__init__(agent.setup, num_envs, rng, greedy)
        self.agent = agent

    def decide(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Components:
        return _acted(self.agent, obs, self.action_mask, self.rng, False)


@torch.no_grad()
def _acted(
    agent: Agent, obs: Components, mask: np.ndarray | None, rng: np.random.Generator, explore: bool
) -> Components:
    action = agent.act(obs, mask, rng, explore)
    try:
        return agent.setup.actions.split(action, (len(obs),), "the agent's action")
    except AgogError as error:
        raise BadAction(str(error)) from error


def check_agent(kind: type[Agent]) -> None:
    """Raise if a user's class lacks what a run will ask of it."""
    for either in ("act", "policy"), ("learn", "advance"):
        if all(getattr(kind, name) is getattr(Agent, name) for name in either):
            raise AgogError(f"the agent {kind.__qualname__} needs a method {' or '.join(either)}")
    if "num_envs" not in getattr(kind.Settings, "__dataclass_fields__", ()):
        raise AgogError(
            f"{kind.__qualname__}.Settings must be a dataclass with a field num_envs: "
            "derive it from agog.Agent.Settings"
        )
