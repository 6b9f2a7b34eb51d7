"""`--sparse` pays the env's success flag, and nothing else."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

from agog import AgogError
from agog.envs.task import Task
from agog.training.config import Limits, RunConfig
from agog.training.run import train


def shaped(key):
    """Pays 5 a step. Its flag is up after action 1, and at a reset."""

    class Shaped(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {key: True}

        def step(self, action):
            return 0, 5.0, False, False, {key: action == 1}

    return lambda: gym.wrappers.TimeLimit(Shaped(), 3)


@pytest.mark.parametrize("form", ["factory", "workers", "vector"])
def test_only_the_flag_is_paid(form):
    make = shaped("is_success")
    task = Task.of(SyncVectorEnv([make] * 2) if form == "vector" else make, sparse=True)
    with closing(task.make_vector(2, 0, workers=int(form == "workers"))) as envs:
        envs.reset()
        paid = [envs.step(np.array([action, 0]))[1].tolist() for action in (0, 1, 1, 1, 1)]
    assert paid == [[0, 0], [1, 0], [1, 0], [0, 0], [1, 0]]  # the fourth is a filler


def test_the_flag_may_be_named():
    task = RunConfig(Task.of(shaped("docked"), sparse=True), success="info:docked@last").task
    (env := task.make()).reset()
    assert [env.step(action)[1] for action in (1, 0)] == [1, 0]


def test_without_a_flag_no_folder_is_left(tmp_path):
    config = RunConfig(Task.of(shaped("docked"), sparse=True), Limits(500), "none")
    with pytest.raises(AgogError, match="it holds docked"):
        train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_pools_flag_is_paid():
    pytest.importorskip("envpool")
    with closing(Task("envpool:FetchReachDense-v4", sparse=True).make_vector(2, 0)) as envs:
        obs, paid = envs.reset()[0], []
        for _ in range(12):
            way = np.pad(obs["desired_goal"] - obs["achieved_goal"], ((0, 0), (0, 1)))
            obs, reward, *_, info = envs.step(np.clip(10 * way, -1, 1))
            assert reward.tolist() == info["is_success"]
            paid += reward.tolist()
    assert set(paid) == {0, 1}
