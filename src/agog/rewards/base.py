"""What a reward is. Subclass `Reward` to add one."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from agog.checkpoint import Stateful
from agog.encoders.custom import CustomEncoder
from agog.engine.hashing import StateHasher
from agog.settings import NoSettings
from agog.spaces.components import Components, Shape
from agog.steps import Steps


@dataclass(frozen=True)
class Context:
    """What an engine gives its reward. Draw every random number from `rng`.

    `hasher` says which observations count as the same. Its `kept` is false for the components of
    pooled observations that the engine's filter takes for noise. `encoder` is the user's own,
    which an `Embedding` takes as `encoder=`.
    """

    observations: Shape
    actions: Shape
    settings: Any
    rng: np.random.Generator
    device: torch.device
    hasher: StateHasher
    encoder: CustomEncoder | None = None

    @property
    def noise_mask(self) -> Components:
        """A flag for each component and pixel of an observation: true where it is noise now."""
        return self.observations.unpooled(~self.hasher.kept)

    def blanked(self, batch: Components) -> Components:
        """The observations, with zeros in place of noise."""
        kept = self.hasher.kept
        return batch if kept.all() else batch.masked(self.observations.unpooled(kept))

    def shown_to(self, reward: "Reward", steps: Steps) -> Steps:
        """The steps as this reward is given them."""
        return steps if reward.sees_noise or self.hasher.kept.all() else steps.through(self.blanked)


class Reward(Stateful):
    """Scores blocks of steps, and learns from them.

    Lifelong state lives in the reward, and is listed in `saved`. Episodic state lives in a memory
    that the engine holds and passes in, so the engine can score on a copy, or start it afresh.

    Attributes:
        Settings: A dataclass of what users may set.
        learn_every: Transitions between calls of `learn`, by default.
        least_scale: Normalising never blows up pay that is smaller than this, so it can end.
        wants_noise_filter: The engine's filter is on, unless the user turns it off.
        sees_noise: Observations come with their noise, since the reward applies the mask itself.
    """

    Settings: ClassVar[type] = NoSettings
    learn_every = 4096
    least_scale = 0.0
    wants_noise_filter = False
    sees_noise = False

    def __init__(self, context: Context) -> None:
        self.settings = context.settings
        self.rng = context.rng

    def new_memory(self, num_envs: int) -> Any:
        """Return empty episodic state: an array or a Stateful, or None if there is none."""
        return None

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        """Return the raw pay, [time, env], changing nothing but `memory`.

        A block must score as its rows would one by one. Clear an env's memory where `steps.first`.
        """
        raise NotImplementedError

    def score_replayed(self, steps: Steps) -> np.ndarray:
        """Return the lifelong part of the pay, for steps that are out of order.

        By default that is all of it. A reward that needs a memory or `visits` overrides this.
        """
        return self.score(steps, None)

    def bits(self, steps: Steps) -> np.ndarray | None:
        """Return each step's code length under the lifelong model, if there is one.

        The steps are out of order. The engine finds discoveries by asking around each `learn`.
        """
        return None

    def remember(self, steps: Steps) -> None:
        """Update lifelong state that cannot wait for `learn`. Called after each real `score`."""

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        """Learn from the steps since the last call. Returns figures worth logging."""
        return {}
