"""What users may set of PPO. docs/training.md explains each."""

import math
from dataclasses import dataclass, field
from typing import Any

from agog.engine.schedule import checked_weight, weight_at
from agog.errors import AgogError
from agog.settings import checked, setting

CONTINUOUS_LEARNING_RATE = 7e-4  # a faster one moves a narrow Gaussian so far that a policy is lost
ANNEALING = {
    "none": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
}


def _rate_or_points(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return checked("learning_rate", value, float)
    return [[at, checked("learning_rate", rate, float)] for at, rate in checked_weight(value)]


@dataclass(frozen=True)
class Settings:
    num_envs: int = setting(32, low=1)
    rollout: int = setting(128, low=1)
    epochs: int = setting(3, low=1)
    minibatches: int = setting(8, low=1)
    learning_rate: Any = field(default=2e-3, metadata={"parse": _rate_or_points})
    anneal: str = setting("none", choices=tuple(ANNEALING))
    discount: float = setting(0.99, high=1)
    gae_lambda: float = setting(0.95, high=1)
    clip: float = 0.2
    value_weight: float = 0.25
    entropy: float = 0.03  # for discrete actions
    real_entropy: float = 0.003  # for continuous ones
    revival: float = 3.0  # for an observation of a few categories
    max_gradient_norm: float = setting(0.5, low=1e-9)
    bptt: int = setting(16, low=1)  # steps that gradients go back through a recurrent state
    # The rest shape the default network.
    width: int = setting(128, low=2)
    pixels: int = 0  # that the convolutions see of an image, at most; 0 for all
    options: int = 0  # a choice among more is made as two digits; 0 for never
    memory: bool = False
    last_actions: int = 4
    last_rewards: int = 0
    see_compressor: bool = False

    def learning_rate_at(self, steps: int, max_steps: float) -> float:
        if self.anneal != "none" and math.isinf(max_steps):
            raise AgogError("anneal needs --steps, at which the learning rate reaches zero")
        return weight_at(self.learning_rate, steps) * ANNEALING[self.anneal](steps / max_steps)
