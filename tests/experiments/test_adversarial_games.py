import numpy as np
import pytest
from gymnasium import spaces

from agog.agents.one_step_game import OneStepGame
from agog.encoders.factorial import FactorialCode
from agog.engine.check import check_reward
from agog.experiments.factorial_codes import INPUTS, TIMES, is_factorial
from agog.spaces.components import Components, Shape


@pytest.mark.parametrize(("rate", "low", "high"), [(5e-4, 1, 3), (0.0, -1, 1)])
def test_the_controller_learns_to_fool_the_model(rate, low, high):
    rng = np.random.default_rng(0)
    game = OneStepGame(1, rng)
    game.controller_optimiser.lr = rate
    for _ in range(400):
        game.play(rng.normal(2, 0.5, (64, 1)))
    assert low < game.act(1000).mean() < high


def test_training_makes_codes_factorial():
    rng, inputs = np.random.default_rng(0), Components(INPUTS, np.zeros((4, 0)))
    before = after = 0
    for _ in range(5):
        code = FactorialCode(Shape((2, 2)), 2, rng)
        before += is_factorial(code.encode(inputs) > 0.5)
        for _ in range(200):
            code.train(inputs[np.arange(4).repeat(TIMES)])
        after += is_factorial(code.encode(inputs) > 0.5)
    assert before <= 1 < after


@pytest.mark.parametrize("inner", ["rnd", "e3b"])
def test_other_rewards_can_use_the_code(inner):
    check_reward("factorial", spaces.Box(-1, 1, (3,)), spaces.Discrete(2), inner=inner)
