"""The compressor's side of the loop of 2006: train a copy, and count what it saves."""

import math
from typing import NamedTuple

import numpy as np
import torch

from agog.models.next_step import NextStepModel
from agog.spaces.components import Shape
from agog.steps import Steps


class Improvement(NamedTuple):
    """Two models as their codes describe them, and the history's length under each."""

    old: NextStepModel
    new: NextStepModel
    old_cost: float
    new_cost: float


def new_model(
    observations: Shape,
    actions: Shape,
    rng: np.random.Generator,
    device: torch.device | str = "cpu",
) -> NextStepModel:
    """One hidden layer: in a simple world, a second costs more bits than the whole history."""
    return NextStepModel(observations, actions, rng, device, layers=1)


def cost(model: NextStepModel, history: Steps, time_aware: bool) -> tuple[NextStepModel, float]:
    """Return the model as coded, and the bits of that code plus the history's under it.

    The time-aware measure adds log₂ of the operations needed, so a halving is worth one bit.
    """
    decoded, size = model.decoded()
    bits = size + float(np.sum(decoded.bits(history)))
    return decoded, bits + time_aware * math.log2(decoded.operations(len(history.valid)))


def improve(model: NextStepModel, history: Steps, lesson: Steps, time_aware: bool) -> Improvement:
    """Train `model` on the lesson, and measure it on the same history before and after."""
    old, old_cost = cost(model, history, time_aware)
    model.train(lesson)
    new, new_cost = cost(model, history, time_aware)
    return Improvement(old, new, old_cost, new_cost)
