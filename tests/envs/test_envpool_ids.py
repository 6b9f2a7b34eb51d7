"""`envpool:ID`, for any of envpool's families."""

import json
from contextlib import closing

import numpy as np
import pytest

from agog import AgogError
from agog.envs.task import Task
from agog.spaces import Layout

envpool = pytest.importorskip("envpool")


def play(envs, steps, seed=0):
    layout = Layout.of_actions(space := envs.single_action_space)
    space.seed(seed)
    envs.reset(seed=seed)
    for _ in range(steps):
        actions = np.stack([space.sample() for _ in range(envs.num_envs)])
        yield actions, envs.step(layout.join(layout.split(actions, (envs.num_envs,))))


@pytest.mark.parametrize(
    ("name", "threshold", "limit"),
    [
        ("CartPole-v1", 475, 500),
        ("Catch-v0", None, None),
        ("CartpoleSwingupSparse-v1", None, 1000),
        ("FetchReach-v4", None, 50),
        ("BinPack-v2", None, 20),
    ],
)
def test_it_is_envpools_own_version(name, threshold, limit):
    task = Task(**json.loads(json.dumps(Task.of(f"envpool:{name}").describe())))
    assert (task.backend(), task.threshold, task.time_limit) == ("envpool", threshold, limit)
    theirs = envpool.make_gymnasium(name, num_envs=3, seed=7)
    theirs.reset()
    with closing(task.make_vector(lambda *_: 3, 7, workers=2)) as envs:
        for actions, (obs, *outcome, _) in play(envs, 30):
            np.testing.assert_equal([obs, *outcome], theirs.step(actions)[:4])
            task.layouts(envs)[0].split(obs, (3,))


def test_options_keys_and_noise_reach_it():
    task = Task.of("envpool:CartpoleBalance-v1", {"max_episode_steps": 4}, "static", ["velocity"])
    with closing(task.make_vector(2, 0)) as envs:
        assert set(envs.single_observation_space) == {"velocity", "noise"}
        assert (envs.single_observation_space["velocity"].low == -np.inf).all()
        ends = [step[3].all() for _, step in play(envs, 5)]
    assert task.time_limit == 4 and ends == [False, False, False, True, False]


@pytest.mark.parametrize("name", ["Play2048-v1", "Game2048-v1"])
def test_its_masks_are_read(name):
    with closing(Task(f"envpool:{name}").make_vector(2, 0)) as envs:
        masks = np.array([step[4]["action_mask"] for _, step in play(envs, 50)])
    assert masks.shape == (50, 2, 4) and masks.any() and not masks.all()


def test_one_env_repeats_with_its_seed():
    with closing(Task("envpool:CartPole-v1").make()) as env:
        first, second, third = ([*env.reset(seed=n)[0], *env.step(1)[0]] for n in (3, 4, 3))
    assert first == third != second


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (Task("envpool:CartPol-v1"), "Did you mean: CartPole-v1"),
        (Task("envpool:CartPole-v1", {"max_steps": 3}), "Did you mean: max_episode_steps"),
        (Task("envpool:CartPole-v1", {"max_episode_steps": "x"}), "wrong type"),
        (Task("envpool:CartPole-v1", {"seed": 3}), "sets seed itself"),
        (Task("envpool:CartPole-v1", noise="remote"), "holds one env still"),
        (Task("envpool:CartPole-v1", sparse=True), "has no 'is_success' or 'success'"),
        (Task("envpool:TicTacToe-v1"), "2 players"),
        (Task("MetaWorld/DoorOpen-v3"), "package: envpool:MetaWorld/DoorOpen-v3"),
    ],
)
def test_a_mistake_is_named(task, cause):
    with pytest.raises(AgogError, match=cause):
        task.make_vector(2, 0).reset()


def test_a_pool_that_the_user_made_is_a_vector_env():
    task = Task.of(envpool.make_gymnasium("CartPole-v1", num_envs=3))
    assert (task.fixed_envs, task.threshold, task.time_limit) == (3, 475, 500)
    with pytest.warns(UserWarning, match="seed"):
        assert any(step[2].any() for _, step in play(task.make_vector(8, 0), 60))
