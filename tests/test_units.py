"""The unit of a task's reward never matters."""

from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import random_steps, same

from agog import Curiosity, History
from agog.checkpoint.run_folder import RunFolder
from agog.envs.task import Task
from agog.training.config import Limits, RunConfig
from agog.training.run import train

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


@settings(max_examples=3)
@given(power=POWERS, cost=st.sampled_from([0, 0.03]), seed=st.integers(0, 9))
@pytest.mark.parametrize(
    ("agent", "overrides"),
    [
        ("ppo", {"last_rewards": 1}),
        ("ppo", {"weight": 0.02}),
        ("q-learning", {}),
        ("planner", {}),
        ("through-model", {"model_updates": 1, "controller_updates": 1}),
        ("compressed-search", {}),
    ],
)
def test_a_reward_scaled_by_a_power_of_two_gives_the_same_run(agent, overrides, power, cost, seed):
    def run(unit):
        own = {
            name: value * unit if name == "weight" else value for name, value in overrides.items()
        }
        own |= {"num_envs": 8, "learn_every": 512} | ({"rollout": 32} if agent == "ppo" else {})
        task = Task("tricky:Scaled-v0", {"unit": unit, "cost": cost})
        with TemporaryDirectory() as folder:
            train(RunConfig(task, Limits(3000), agent=agent, seed=seed, overrides=own), folder)
            return RunFolder(folder).load()["agent"], History(folder)[:].reward / unit

    (plain, rewards), (scaled, scaled_rewards) = run(1.0), run(2.0**power)
    assert np.array_equal(rewards, scaled_rewards) and same(plain, scaled)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_prize_of_any_size_is_learned(tmp_path, unit):
    task = Task("tricky:Scaled-v0", {"unit": unit})
    assert train(RunConfig(task, Limits(40_000, until_success=0.9)), tmp_path)["solved"]


@pytest.mark.parametrize(
    ("rewards", "weight"),
    [
        (lambda coin, time: -3.0 * (coin < 0.5), 120),  # a toll on actions
        (lambda coin, time: -3.0 * (time % 32 < 16) + 0 * coin, 0.03),  # a cost of places
        (lambda coin, time: -3.0 * (coin < 0.02), 0.03),  # a rare penalty
        (lambda coin, time: -3.0 * (coin < 0.5) + 5.0 * (coin > 0.99), 0.05),  # a prize
    ],
)
def test_the_bonus_outweighs_a_toll_until_there_is_a_prize(rewards, weight):
    steps, engine = random_steps(*SPACES, time=128, ends=0), Curiosity(*SPACES, 3, learn_every=48)
    coin, time = np.random.default_rng(0).random((128, 3)), np.arange(128)[:, None]
    engine.observe(replace(steps, reward=rewards(coin, time)))
    engine.scale.cost = 0.0  # the running cost is the weight's other term
    assert engine.current_weight == pytest.approx(weight, rel=0.01)
