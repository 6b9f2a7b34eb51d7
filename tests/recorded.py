"""Small histories that several test files share."""

import numpy as np
from gymnasium import spaces
from toys import random_steps

from agog import Transitions
from agog.history import HistoryWriter
from agog.spaces import Layout
from agog.transitions import map_leaves

MIXED = spaces.Dict(
    cell=spaces.Discrete(700, start=-3),
    grid=spaces.MultiDiscrete(np.full((3, 4), 5)),
    speed=spaces.Box(-np.inf, np.inf, (19,), np.float64),
    view=spaces.Box(0, 1, (20, 20, 3), np.float32),
    both=spaces.Tuple([spaces.MultiBinary(3), spaces.Box(-1, 1, ())]),
)
MIXED_ACTIONS = spaces.Dict(push=spaces.Box(-1, 1, (2,)), pick=spaces.Discrete(4))


def writer(path, observations=MIXED, actions=MIXED_ACTIONS, **options):
    layouts = Layout.of_observations(observations), Layout.of_actions(actions)
    return HistoryWriter(path, *layouts, **options)


def ragged_steps(observations=MIXED, actions=MIXED_ACTIONS, time=8, envs=3, seed=0):
    """Random steps with fillers, manual resets and rewards."""
    steps = random_steps(observations, actions, time, envs, seed)
    rng = np.random.default_rng(seed)
    steps.reward = rng.normal(size=(time, envs)) * (rng.random((time, envs)) < 0.3)
    steps.truncated, steps.first = rng.random((2, time, envs)) < 0.1
    steps.valid = rng.random((time, envs)) < 0.85
    return steps


def write(history, blocks):
    """Commit each block as a chunk, with its reward as its bonus."""
    for block in blocks:
        history.add(block, block.reward)
        history.commit()
    return history


def real_steps(blocks):
    """What a history of these blocks should hold, as [step, 1]."""
    joined = Transitions.concatenate(blocks)
    return joined[joined.valid][:, None]


def assert_same_steps(got, expected):
    """Equal in every bit, and in type and shape."""

    def check(a, b):
        assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())

    for name in ("obs", "action", "next_obs", "reward", "terminated", "truncated"):
        map_leaves(check, getattr(expected, name), getattr(got, name))
