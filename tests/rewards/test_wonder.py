from contextlib import closing

import numpy as np
import pytest
from gymnasium import spaces
from toys import random_walk

from agog import Curiosity, Transitions
from agog.envs.task import Task
from agog.experiments.thirds import pay_shares

RAW = {"weight": 1, "normalize": False}
GRID = "MiniGrid-KeyCorridorS3R3-v0"


def wander(env, noise, blocks, **options):
    """Show an engine a random walk. Returns the engine, and its last pay."""
    task = Task(env, noise=noise)
    with closing(task.make_vector(16, 0, task.backend())) as envs:
        curiosity = Curiosity(*task.layouts(envs), 16, learn_every=1024, **RAW, **options)
        pays = [curiosity.observe(block) for block in random_walk(envs, 64, blocks)]
    return curiosity, pays[-1]


@pytest.mark.parametrize("noise", ["static", "remote", "drift", "clock"])
@pytest.mark.parametrize(("env", "signal"), [(GRID, 148), ("MountainCar-v0", 2)])
def test_added_noise_is_found_and_the_signal_kept(env, signal, noise):
    kept = wander(env, noise, 14)[0].grain.kept
    assert kept[:signal].mean() > 0.97 and kept[signal:].mean() < 0.1


def test_static_does_not_raise_the_pay_unless_the_judge_is_off():
    paid = [
        (wander(GRID, noise, 4, judge=judge, recurrence=False)[1] > 0.2).mean()
        for noise, judge in ((None, True), ("static", True), ("static", False))
    ]
    assert paid[1] < 1.3 * paid[0] and paid[2] > 2 * paid[0]


@pytest.mark.parametrize("seed", range(2))
def test_noise_that_shares_the_signals_components_is_not_paid(seed):
    _, learnable, noise = pay_shares("wonder", seed, rollouts=10)
    assert noise < 0.1 and learnable > 0.8
    assert pay_shares("wonder", seed, rollouts=10, recurrence=False)[2] > 0.9


def tour(rng, table, rows=100, envs=16):
    """Episodes of 20 steps in a world whose `table` says where each action leads."""
    actions, obs = rng.integers(3, size=(rows, envs)), np.zeros((rows + 1, envs), int)
    next_obs = np.zeros_like(actions)
    for row in range(rows):
        next_obs[row] = table[obs[row], actions[row]]
        obs[row + 1] = next_obs[row] * (row % 20 < 19)
    no = np.zeros((rows, envs), bool)
    truncated = no | (np.arange(rows) % 20 == 19)[:, None]
    return Transitions(
        obs=obs[:-1],
        action=actions,
        next_obs=next_obs,
        reward=no,
        terminated=no,
        truncated=truncated,
    )


@pytest.mark.parametrize("saving", [True, False])
def test_the_bonus_ends_in_a_fixed_world_and_wakes_when_it_changes(saving):
    rng = np.random.default_rng(0)
    curiosity = Curiosity(spaces.Discrete(20), spaces.Discrete(3), 16, saving=saving)
    halves = [rng.integers(20, size=(20, 3)) for _ in range(2)]
    sizes = [
        [np.abs(curiosity.observe(tour(rng, table))).mean() for _ in range(30)] for table in halves
    ]
    early, late, woken = np.mean(sizes[0][:3]), np.mean(sizes[0][-3:]), np.mean(sizes[1][:3])
    assert (late < 0.05 * early) == saving and woken > 0.5 * early


def test_the_default_weight_follows_the_tasks_reward():
    def weight(reward, terminated=False):
        curiosity, rng = (
            Curiosity(spaces.Discrete(20), spaces.Discrete(3), 16),
            np.random.default_rng(0),
        )
        steps = tour(rng, rng.integers(20, size=(20, 3)), rows=260)
        steps.reward, steps.terminated = reward(steps.truncated), steps.truncated & terminated
        curiosity.observe(steps)
        return curiosity.current_weight

    assert weight(lambda end: 0.0 * end) == 0.01
    assert weight(lambda end: 500.0 * end) == 5
    assert weight(lambda end: 0.0 * end - 3) == 3
    assert weight(lambda end: 0.0 * end - 3, terminated=True) == 0.01
