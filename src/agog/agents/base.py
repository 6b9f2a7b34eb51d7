"""What a run asks of an agent."""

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
from agog.spaces import Layout
from agog.util.sizing import COPIES, afford, step_bytes, thinning

MAX_DENSE = 2**14
USUAL_ROLLOUT = 128  # steps of each env between two calls of `collect`, at most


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


class Agent(Stateful):
    """A learner. `Settings` is a dataclass of what users may set, with a field `num_envs`."""

    Settings: ClassVar[type]
    saved: ClassVar[tuple[str, ...]] = ("rng",)

    def __init__(self, setup: Setup) -> None:
        self.setup, self.settings, self.rng = setup, setup.settings, setup.rng

    @classmethod
    def defaults(cls, observations: Layout, actions: Layout, curious: bool) -> Mapping[str, Any]:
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

    def advance(self, collector: Collector) -> dict[str, float]:
        """Act for a while, call `collector.collect()`, and learn. Returns figures to log.

        Stop stepping as soon as `collector.stopping` is true.
        """
        raise NotImplementedError

    def policy(self, num_envs: int, rng: np.random.Generator, greedy: bool = False) -> Policy:
        """Return a policy that acts as this agent does, with episodes of its own."""
        raise NotImplementedError
