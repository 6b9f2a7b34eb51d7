"""Looks for noise on behalf of a reward that does not, so that a run can be diagnosed."""

import numpy as np

from agog.components import Shape
from agog.rewards.noise_judge import NoiseJudge
from agog.steps import Steps

STEPS_PER_PASS = 1024
MAX_PASSES = 4


def survey_noise(observations: Shape, actions: Shape, steps: Steps) -> np.ndarray:
    """Return which pooled components of one block are not noise."""
    judge = NoiseJudge(observations.pooled(), actions, np.random.default_rng(0))
    steps = steps.pooled()
    for _ in range(np.clip(steps.valid.size // STEPS_PER_PASS, 1, MAX_PASSES)):
        judge.learn(steps)
    return judge.kept
