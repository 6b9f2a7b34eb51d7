"""The check that admits a task to the fast back end."""

from collections import deque

import gymnasium as gym
import numpy as np
import pytest
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj

from agog.envs.minigrid_pool import CHECKED, CORRECTIONS, MiniGridPool
from agog.envs.task import Task

pytest.importorskip("envpool")
LEVELS = 150
WALL, BOX, GOAL, LAVA = 2, 7, 8, 9


def cells(state, field="grid"):
    return np.reshape(getattr(state, field), (state.width, state.height, 3))


def describe(grid, start, direction):
    """The objects' counts and places, the cells reachable if nothing were locked, and the start."""
    reached, queue = {tuple(start)}, deque([tuple(start)])
    while queue:
        x, y = queue.popleft()
        for near in {(x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)} - reached:
            if grid[near][0] not in (WALL, LAVA):
                reached.add(near)
                queue.append(near)
    places = [np.argwhere(grid[..., 0] == kind) for kind in range(WALL, LAVA + 1)]
    objects = [[len(found), *found.sum(0), *np.square(found).sum(0)] for found in places]
    goals = sum(grid[cell][0] == GOAL for cell in reached)
    locked = (grid[..., 2] == 2).sum()
    return [*np.ravel(objects), locked, len(reached), goals, *start, *np.eye(4)[direction]]


def levels_are_alike(name):
    pool, env = MiniGridPool(name, LEVELS, seed=1), gym.make(f"minigrid:{name}").unwrapped
    pool.reset()
    states = pool.pool.debug_states()
    fast = [describe(cells(state), state.agent_pos, state.agent_dir) for state in states]
    reference = []
    for seed in range(LEVELS):
        env.reset(seed=seed)
        reference.append(describe(env.grid.encode(), env.agent_pos, env.agent_dir))
    error = np.sqrt((np.var(fast, 0) + np.var(reference, 0)) / LEVELS)
    return np.all(np.abs(np.mean(fast, 0) - np.mean(reference, 0)) <= 4 * error)


@pytest.mark.parametrize("name", CHECKED)
def test_levels_are_drawn_as_the_references_are(name):
    assert levels_are_alike(name)


def test_a_task_that_fails_that_check_runs_on_the_reference():
    assert not levels_are_alike("MiniGrid-MultiRoom-N6-v0")
    assert Task("MiniGrid-MultiRoom-N6-v0").backend() == "gymnasium"


@pytest.mark.parametrize("name", list(CORRECTIONS))
def test_a_corrected_task_needs_its_correction(name, monkeypatch):
    monkeypatch.delitem(CORRECTIONS, name)
    assert not levels_are_alike(name)


@pytest.mark.parametrize("name", CHECKED)
def test_a_level_plays_as_it_does_in_the_reference(name):
    pool, env = MiniGridPool(name, 1, seed=2), gym.make(f"minigrid:{name}").unwrapped
    pool.reset()
    env.reset(seed=0)
    (state,) = pool.pool.debug_states()
    assert state.max_steps == env.max_steps
    env.grid, _ = Grid.decode(cells(state))
    for x, y in np.argwhere(cells(state)[..., 0] == BOX):
        env.grid.get(x, y).contains = WorldObj.decode(*cells(state, "grid_contains")[x, y])
    env.agent_pos, env.agent_dir = state.agent_pos, state.agent_dir
    if hasattr(env, "obj"):
        env.obj = env.grid.get(*state.target_pos)
    for action in np.random.default_rng(0).choice([0, 1, 2, 2, 2, 3, 4, 5, 6], env.max_steps - 1)[
        :600
    ]:
        obs, reward, terminated, _, _ = pool.step(np.array([action]))
        expected, *outcome = env.step(action)
        assert np.array_equal(obs["image"][0], expected["image"])
        assert obs["direction"][0] == expected["direction"]
        assert [reward[0], terminated[0]] == pytest.approx(outcome[:2])
        if terminated[0]:
            break


@pytest.mark.parametrize("name", ["minigrid:MiniGrid-Empty-5x5-v0", "MiniGrid-Empty-5x5"])
def test_a_task_is_served_however_it_is_spelt(name):
    assert Task(name).backend() == "envpool"
    assert Task(name).make_vector(2, 0, "envpool").num_envs == 2


@pytest.mark.parametrize(
    ("name", "moves", "ends"),
    [
        ("MiniGrid-Empty-5x5-v0", [2, 2, 1, 2, 2], True),  # the goal
        ("MiniGrid-DistShift1-v0", [2, 2], True),  # lava
        ("MiniGrid-DistShift1-v0", [2, 6], False),
    ],
)
def test_an_end_on_the_last_step_is_a_termination_too(name, moves, ends):
    for backend in ("envpool", "gymnasium"):
        envs = Task(name).make_vector(1, 0, backend)
        envs.reset(seed=0)
        for action in [6] * (gym.make(name).unwrapped.max_steps - len(moves)) + moves:
            _, _, terminated, truncated, _ = envs.step(np.array([action]))
        assert (terminated[0], truncated[0]) == (ends, True)
