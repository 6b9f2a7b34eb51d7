"""Looks for noise where the engine's filter is off, so that a run can be diagnosed."""

from copy import deepcopy

import numpy as np

from agog.engine.hashing import StateHasher
from agog.engine.noise_filter import NoiseFilter
from agog.spaces.components import Shape
from agog.steps import Steps

STEPS_PER_PASS = 1024
MAX_PASSES = 4


def survey_noise(
    observations: Shape, actions: Shape, steps: Steps, hasher: StateHasher
) -> np.ndarray:
    """Return which pooled components of one block are not noise."""
    hasher = deepcopy(hasher)
    noise_filter = NoiseFilter(observations, actions, hasher, np.random.default_rng(0))
    for _ in range(np.clip(steps.valid.size // STEPS_PER_PASS, 1, MAX_PASSES)):
        noise_filter.learn(steps)
    return hasher.kept
