import numpy as np
import pytest
import torch
from gymnasium import spaces
from toys import random_steps

from agog import Curiosity
from agog.rewards import REWARDS

SPACES = spaces.Box(-1, 1, (3,)), spaces.Discrete(2)


@pytest.mark.parametrize("reward", REWARDS)
def test_a_callers_autocast_changes_no_bonus(reward):
    def bonuses(autocast):
        first, second = (random_steps(*SPACES, 20, 3, seed) for seed in range(2))
        with torch.autocast("cpu", enabled=autocast):
            engine = Curiosity(*SPACES, 3, reward=reward, learn_every=60)
            paid = engine.observe(first, learn=False)
            engine.learn()
            assert torch.is_autocast_enabled("cpu") == autocast
            return paid, engine.score(second), engine.score(second, episodic=False)

    assert np.array_equal(bonuses(True), bonuses(False))
