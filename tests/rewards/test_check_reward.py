from dataclasses import make_dataclass

import numpy as np
import pytest
from gymnasium import spaces

from agog import AgogError, Reward, check_reward
from agog.rewards import REWARDS


@pytest.mark.parametrize("name", REWARDS)
def test_every_registered_reward_keeps_the_protocol(name):
    check_reward(name)


class Flat(Reward):
    def score(self, steps, memory):
        return np.ones(steps.valid.shape[1])


class Infinite(Reward):
    def score(self, steps, memory):
        return np.full(steps.valid.shape, np.inf)


class Unseeded(Reward):
    def score(self, steps, memory):
        return np.random.random(steps.valid.shape)  # noqa: NPY002


class Unrepeatable(Reward):
    def score(self, steps, memory):
        return np.random.default_rng().random(steps.valid.shape)


class Relative(Reward):
    def score(self, steps, memory):
        return steps.age - steps.age.mean()


class Forgetful(Reward):
    updates = 0

    def score(self, steps, memory):
        return np.full(steps.valid.shape, self.updates)

    def learn(self, steps, memory):
        self.updates += 1
        return {}


class Saved(Forgetful):
    saved = ("updates",)


class Restless(Saved):
    def score(self, steps, memory):
        return super().score(self.learn(steps, memory) or steps, memory)


class Clashing(Saved):
    Settings = make_dataclass("Settings", [("weight", float, 1.0)])


class Clock(Reward):
    def new_memory(self, num_envs):
        return np.zeros(num_envs)

    def score(self, steps, memory):
        ticks = memory + np.ones(steps.valid.shape).cumsum(0)
        memory[:] = ticks[-1]
        return ticks


class ReplayedClock(Clock):
    def score_replayed(self, steps):
        return np.zeros(steps.valid.shape)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("reward", "fault"),
    [
        (Flat, r"shape \[time, env\]"),
        (Infinite, "NaN or infinity"),
        (Unseeded, "global random generator"),
        (Unrepeatable, "same seed"),
        (Relative, "rows one by one"),
        (Forgetful, "`saved`"),
        (Restless, "changes its own state"),
        (Clashing, "an option of the engine"),
        (Clock, "score_replayed"),
        (ReplayedClock, "filler rows"),
    ],
)
def test_each_broken_rule_is_named(reward, fault):
    with pytest.raises(AgogError, match=f"{reward.__name__} .*{fault}"):
        check_reward(reward)


def test_a_sound_reward_passes_on_the_users_own_spaces():
    check_reward(
        Saved, spaces.Tuple([spaces.Box(0, 1, ()), spaces.Discrete(4)]), spaces.Discrete(2)
    )
    with pytest.raises(AgogError, match="both"):
        check_reward(Saved, spaces.Discrete(2))
