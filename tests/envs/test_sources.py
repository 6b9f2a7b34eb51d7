"""Every form in which a user may give an environment."""

import json
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit, TransformReward

from agog import AgogError
from agog.envs.faults import EnvError
from agog.envs.task import Task

Forked = partial(AsyncVectorEnv, context="fork")  # importing TorchRL makes spawning the default


class Counter(gym.Env):
    """Shows its step and the last action, pays that action, and ends after `length` steps."""

    observation_space = spaces.Dict(step=spaces.Discrete(9), action=spaces.Discrete(3))
    action_space = spaces.Discrete(3)
    closed = False

    def __init__(self, length=3):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return {"step": 0, "action": 0}, {"first": {"length": self.length}}

    def step(self, action):
        self.age += 1
        ended = self.age == self.length
        return {"step": self.age, "action": action}, action, ended, False, {"age": self.age}

    def close(self):
        self.closed = True


def doubled(limit=7):
    return TransformReward(TimeLimit(gym.make("CartPole-v1"), limit), lambda reward: 2 * reward)


def test_a_factory_keeps_its_wrappers_and_tells_its_limits():
    task = Task.of(doubled, {"limit": 5})
    assert (task.env, task.threshold, task.time_limit, task.fixed_envs) == ("doubled", 475, 5, None)
    with closing(task.make_vector(2, 0)) as envs:
        envs.reset(seed=0)
        assert envs.step(np.zeros(2, int))[1].tolist() == [2, 2]


def test_a_description_rebuilds_a_named_task_and_asks_for_any_other():
    named = Task.of("gymnasium.envs.classic_control:CartPoleEnv", {"sutton_barto_reward": True})
    again = Task(**json.loads(json.dumps(named.describe())))
    assert again == named and isinstance(again.make().unwrapped, CartPoleEnv)
    for task, message in (
        (Task.of(CartPoleEnv), "Give it again"),
        (Task.of("FrozenLake-v1", {"desc": np.array([["S", "G"]])}), "'desc'.*env_kwargs again"),
    ):
        assert not task.named and task.make()
        with pytest.raises(AgogError, match=message):
            Task(**json.loads(json.dumps(task.describe()))).make()


def test_an_instance_is_one_env_and_stays_open():
    task = Task.of(env := Counter())
    with closing(task.make_vector(8, 0)) as envs:
        assert envs.num_envs == task.fixed_envs == 1
    assert not env.closed


@pytest.mark.parametrize(
    ("env", "kwargs", "cause"),
    [
        (3, None, "not int 3"),
        (Counter(), {"length": 2}, "already made"),
        (lambda: None, None, "returned None"),
        (Counter, {"size": 2}, "unexpected keyword argument 'size'"),
        ("gymnasium.envs.classic_control:CartPolEnv", None, "Did you mean: CartPoleEnv"),
    ],
)
def test_anything_else_is_refused(env, kwargs, cause):
    with pytest.raises(AgogError, match=cause):
        Task.of(env, kwargs).make_vector(1, 0)


@pytest.mark.parametrize("kind", [SyncVectorEnv, Forked])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_env_in_any_mode_plays_as_a_next_step_one(kind, mode):
    makers = [partial(Counter, length) for length in (1, 2, 5)]
    plain, rng = SyncVectorEnv(makers), np.random.default_rng(0)
    with closing(kind(makers, autoreset_mode=mode)) as given:
        with closing(Task.of(given).make_vector(8, 0)) as envs:
            envs.reset(seed=0), plain.reset(seed=0)
            for actions in rng.integers(3, size=(20, 3)):
                *ours, info = envs.step(actions)
                *theirs, told = plain.step(actions)
                np.testing.assert_equal(ours, theirs)
                ages = [age or None for age in told.get("age", [0] * 3)]
                assert info.get("age", [None] * 3) == ages
                firsts = [
                    None if age else {"length": n} for age, n in zip(ages, (1, 2, 5), strict=True)
                ]
                assert info.get("first", [None] * 3) == firsts
        assert not given.closed


def test_a_vector_env_tells_its_limits():
    with closing(Forked([doubled] * 2)) as given:
        for envs, limit in (given, 7), (gym.make_vec("CartPole-v1", 2), 500):
            task = Task.of(envs)
            assert (task.threshold, task.time_limit, task.fixed_envs) == (475, limit, 2)


def test_no_autoreset_outlives_a_reset():
    with closing(Forked([partial(Counter, n) for n in (2, 3)], shared_memory=False)) as given:
        for _ in range(2):
            with closing(Task.of(given).make_vector(2, 0)) as envs:
                for _ in range(2):
                    envs.reset()
                    assert [envs.step(np.ones(2, int))[1].tolist() for _ in "ab"] == [[1, 1]] * 2


def test_a_vector_env_is_checked():
    nan = SyncVectorEnv([Counter, lambda: TransformReward(Counter(), lambda _: np.nan)])
    envs = Task.of(nan).make_vector(2, 0)
    envs.reset()
    with pytest.raises(EnvError, match="reward of env 1 is nan"):
        envs.step(np.zeros(2, int))

    class Deaf(gym.vector.VectorWrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=seed)

    deaf = Deaf(SyncVectorEnv([CartPoleEnv] * 2, autoreset_mode=AutoresetMode.SAME_STEP))
    with pytest.raises(EnvError, match="outside the mask"):
        Task.of(deaf).make_vector(2, 0)
