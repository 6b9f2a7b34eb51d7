"""Tests a reward against the protocol that the engine relies on."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space

from agog import checkpoint
from agog.engine.curiosity import FORMAT, Curiosity
from agog.errors import AgogError
from agog.rewards.base import Reward
from agog.rewards.building import setting_names
from agog.steps import Steps
from agog.transitions import Transitions, map_leaves

ENVS, ROWS, BLOCKS = 3, 12, 3
POOL = 8  # distinct observations, so that episodes come back to them
TOLERANCE = 2e-3  # of the largest pay; sums are rounded differently in batches of other sizes
IMAGE_TOLERANCE = 5e-2  # convolutions may run in bfloat16
DRIFT = 0.1  # of the mean pay; learning makes rounding errors grow

SPACES: tuple[tuple[Space, Space], ...] = (
    (spaces.Discrete(12), spaces.Discrete(3)),
    (spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (2,))),
    (
        spaces.Dict(
            flags=spaces.MultiBinary(3),
            place=spaces.Box(-1, 1, (2,)),
            view=spaces.Box(0, 255, (16, 16, 3), np.uint8),
        ),
        spaces.MultiDiscrete([2, 3]),
    ),
)

Maker = Callable[[], Curiosity]


def check_reward(
    reward: str | type[Reward],
    observation_space: Space | None = None,
    action_space: Space | None = None,
    **options: Any,
) -> None:
    """Run a reward on short random streams, and raise `AgogError` at the first rule it breaks.

    Args:
        reward: A subclass of `Reward`, or a reward's name.
        observation_space: With `action_space`, the spaces to try. By default three pairs, which
            hold categories, reals and images.
        action_space: One env's action space.
        options: The reward's settings, and options of `Curiosity`.
    """
    if observation_space is not None and action_space is not None:
        pairs: tuple[tuple[Space, Space], ...] = ((observation_space, action_space),)
    elif observation_space is None and action_space is None:
        pairs = SPACES
    else:
        raise AgogError("give both observation_space and action_space, or neither")
    name = getattr(reward, "__name__", reward)
    for setting in signature(Curiosity).parameters.keys() & setting_names(reward):
        raise AgogError(f"{name} has a setting {setting!r}, which is an option of the engine")
    options = options | {"reward": reward, "weight": 1, "normalize": False, "learn_every": 1}
    for observations, actions in pairs:
        make = partial(Curiosity, observations, actions, ENVS, **options)
        if fault := _first_fault(make, reward, _stream(observations, actions)):
            raise AgogError(f"{name} {fault} (observations {observations}, actions {actions})")


def _first_fault(make: Maker, reward: str | type[Reward], blocks: list[Transitions]) -> str | None:
    generators, engine = _global_generators(), make()
    if fault := _misshapen(make(), blocks[0]):
        return fault
    expected = _play(make, blocks, Curiosity.observe)
    if not np.isfinite(expected).all():
        return "pays NaN or infinity"
    if _global_generators() != generators:
        return "draws from a global random generator: use `self.rng`, and `agog.nets.seeded`"
    if not _repeats(_play(make, blocks, Curiosity.observe), expected, engine):
        return "pays differently in two runs with the same seed"

    tolerance = IMAGE_TOLERANCE if engine.observations.shape.images else TOLERANCE
    trials: tuple[tuple[Callable[..., np.ndarray], str], ...] = (
        (_scored_first, "changes its own state in `score`: only `memory` may change there"),
        (_row_by_row, "pays a block differently from its rows one by one"),
        (_among_fillers, "heeds filler rows: skip those where `steps.valid` is false"),
    )
    for observe, fault in trials:
        gaps, sizes = np.abs(_play(make, blocks, observe) - expected), np.abs(expected)
        if gaps[0].max() > tolerance * sizes.max() or gaps.mean() > DRIFT * sizes.mean():
            return fault
    for block, intrinsic in zip(blocks, expected, strict=True):
        if not _repeats(engine.observe(block), intrinsic, engine):
            return "pays differently after saving and loading: name all lifelong state in `saved`"
        engine = _reloaded(engine, reward)
    return None


def _repeats(found: np.ndarray, expected: np.ndarray, engine: Curiosity) -> bool:
    """A GPU adds up gradients in no fixed order, so only a CPU repeats itself exactly."""
    slack = 0 if engine.device.type == "cpu" else DRIFT * np.abs(expected).mean()
    return bool(np.abs(found - expected).mean() <= slack)


def _misshapen(engine: Curiosity, block: Transitions) -> str | None:
    """Call the reward directly, since the engine would broadcast a wrong shape."""
    steps = Steps.check(block, engine.observations, engine.actions)
    steps = engine._shown(steps, engine.episodic_counts)
    intrinsic = engine.reward.score(steps, engine.memory)
    if not isinstance(intrinsic, np.ndarray) or intrinsic.shape != (ROWS, ENVS):
        found = f"{type(intrinsic).__name__} of shape {tuple(np.shape(intrinsic))}"
        return f"must return a NumPy array of shape [time, env] from `score`, not a {found}"
    try:
        replayed = np.shape(engine.reward.score_replayed(steps[:, :2]))
    except (AttributeError, TypeError, IndexError, ValueError) as error:
        return f"cannot score replayed steps ({error}): override `score_replayed`"
    return None if replayed == (ROWS, 2) else "must return [time, env] from `score_replayed`"


def _play(make: Maker, blocks: list[Transitions], observe: Callable[..., Any]) -> np.ndarray:
    engine, intrinsics = make(), []
    for block in blocks:
        intrinsics.append(observe(engine, block, learn=False))
        engine.learn()
    return np.stack(intrinsics)


def _scored_first(engine: Curiosity, block: Transitions, learn: bool) -> np.ndarray:
    engine.score(block)
    engine.score(block, episodic=False)
    return engine.observe(block, learn)


def _row_by_row(engine: Curiosity, block: Transitions, learn: bool) -> np.ndarray:
    return np.concatenate([engine.observe(block[row : row + 1], learn) for row in range(ROWS)])


def _among_fillers(engine: Curiosity, block: Transitions, learn: bool) -> np.ndarray:
    real = np.arange(2 * ROWS) % 2 == 1
    padded = replace(block[np.arange(2 * ROWS) // 2], valid=real[:, None].repeat(ENVS, 1))
    return engine.observe(padded, learn)[real]


def _reloaded(engine: Curiosity, reward: str | type[Reward]) -> Curiosity:
    state = checkpoint.loads(*FORMAT, checkpoint.dumps(*FORMAT, engine.state()))
    return Curiosity.from_state(state, None, engine.device, reward, engine.encoder)


def _global_generators() -> str:
    legacy: Any = np.random.get_state()  # noqa: NPY002
    return str((torch.get_rng_state().tolist(), legacy[1].tolist(), legacy[2], random.getstate()))


def _stream(observations: Space, actions: Space) -> list[Transitions]:
    """Blocks of a random walk over a few observations, in episodes that cross the blocks."""
    rng, lead = np.random.default_rng(0), (BLOCKS * ROWS, ENVS)

    def drawn(space: Space, index: np.ndarray) -> Any:
        pool = batch_space(space, POOL)
        pool.seed(0)
        return map_leaves(lambda values: np.asarray(values)[index], pool.sample())

    after, starts = rng.integers(POOL, size=(2, *lead))
    terminated, truncated = rng.random((2, *lead)) < 0.05
    before = np.where(np.roll(terminated | truncated, 1, 0), starts, np.roll(after, 1, 0))
    steps = Transitions(
        obs=drawn(observations, before),
        action=drawn(actions, rng.integers(POOL, size=lead)),
        next_obs=drawn(observations, after),
        reward=terminated.astype(float),
        terminated=terminated,
        truncated=truncated,
    )
    return [steps[start : start + ROWS] for start in range(0, BLOCKS * ROWS, ROWS)]
