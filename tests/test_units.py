"""The unit of a task's reward never matters."""

from dataclasses import replace

import numpy as np
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from toys import random_steps

from agog import Curiosity

SPACES = spaces.Discrete(50), spaces.Box(-1, 1, (1,))
POWERS = st.integers(-20, 20).filter(bool)
REWARDS = {
    "prizes": lambda rng, shape: rng.random(shape) * (rng.random(shape) < 0.05),
    "penalties": lambda rng, shape: -1.0 * (rng.random(shape) < 0.05),
    "flat cost": lambda rng, shape: -np.ones(shape),
    "dense": lambda rng, shape: rng.normal(size=shape),
}


@given(POWERS, st.sampled_from(list(REWARDS)), st.integers(0, 30), st.sampled_from([1, 8]))
def test_the_bonus_scales_from_the_first_reward_that_is_not_zero(power, kind, silent, rows):
    steps = random_steps(*SPACES, time=64)
    rewards = REWARDS[kind](np.random.default_rng(0), steps.reward.shape)
    rewards[:silent] = 0

    def bonus(unit, rows):
        engine, scaled = (
            Curiosity(*SPACES, 3, learn_every=48),
            replace(steps, reward=rewards * unit),
        )
        return np.concatenate([engine.observe(scaled[t : t + rows]) for t in range(0, 64, rows)])

    plain, scaled, first = bonus(1, rows), bonus(2.0**power, rows), rewards.any(1).argmax()
    assert np.array_equal(scaled[:first], plain[:first]) and plain[first].any()
    assert np.array_equal(scaled[first:], plain[first:] * 2.0**power)
    assert np.allclose(plain, bonus(1, 16), rtol=1e-3, atol=1e-6)
