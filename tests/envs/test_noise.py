from contextlib import closing

import numpy as np
import pytest
from toys import random_walk

from agog.envs.noise import KINDS
from agog.envs.task import Task
from agog.steps import Steps

GRID = "MiniGrid-DoorKey-8x8-v0"
WORLDS = [(GRID, "envpool"), (GRID, "gymnasium"), ("MountainCar-v0", "gymnasium")]


def walk(env, backend, noise, time=150):
    task = Task(env, noise=noise)
    with closing(task.make_vector(4, 0, backend)) as envs:
        (block,) = random_walk(envs, time)
        steps = Steps.check(block, *task.layouts(envs))
    values = [np.concatenate([x.categories, x.reals], -1) for x in (steps.obs, steps.next_obs)]
    return steps, *values


@pytest.mark.parametrize(("env", "backend"), WORLDS)
def test_added_components_move_as_their_kind_says(env, backend):
    def moves(noise):
        steps, before, after = walk(env, backend, noise)
        return steps.action.categories[..., 0], (after - before)[..., -16:], after[..., -16:]

    assert moves("static")[1].any(-1).all()
    action, change, _ = moves("remote")
    assert np.array_equal(change.any(-1), action == action.max())
    assert 0 < np.abs(moves("drift")[1]).mean() < 0.2 * np.abs(moves("static")[1]).mean()
    _, change, values = moves("clock")
    assert change.any() and (values == values[:, :1]).all()


@pytest.mark.parametrize(("env", "backend"), WORLDS)
def test_the_remote_does_nothing_else_and_saves_no_cost_or_time(env, backend):
    steps, before, after = walk(env, backend, "remote", 200)
    pressed = steps.action.categories[..., 0] == steps.action.categories.max()
    assert np.array_equal(
        before[pressed, : -48 if env == GRID else -16],
        after[pressed, : -48 if env == GRID else -16],
    )
    assert env == GRID or (steps.done[-1].all() and (steps.reward[1:] == -1).mean() > 0.99)


@pytest.mark.parametrize(("env", "backend"), WORLDS)
def test_region_scrambles_a_third_of_the_signal_now_and_then(env, backend):
    differs = walk(env, backend, "region", 600)[2] != walk(env, backend, None, 600)[2]
    assert 0.01 < differs.any(-1).mean() < 0.5 and differs.any((0, 1)).mean() <= 0.5


def test_sticky_repeats_a_quarter_of_the_actions():
    steps, before, after = walk("MountainCar-v0", "gymnasium", "sticky", 199)
    push = np.rint(
        1 + 1000 * (after[..., 1] - before[..., 1] + 0.0025 * np.cos(3 * before[..., 0]))
    )
    overruled = push != steps.action.categories[..., 0]
    assert 0.12 < overruled.mean() < 0.22 and (push[1:] == push[:-1])[overruled[1:]].all()


@pytest.mark.parametrize("noise", KINDS)
@pytest.mark.parametrize(
    "env", ["Pendulum-v1", "FrozenLake-v1", "Blackjack-v1", "agog/PixelDoorKey-v0"]
)
def test_every_kind_fits_other_spaces_and_repeats_for_a_seed(env, noise):
    def play():
        world = Task(env, noise=noise).make()
        world.action_space.seed(0)
        seen = [world.reset(seed=0)[0], world.step(world.action_space.sample())[0]]
        assert all(obs in world.observation_space for obs in seen)
        return str(seen)

    assert play() == play()
