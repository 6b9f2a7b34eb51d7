"""A block of transitions in the form in which it is stored.

Filler rows are dropped and each env's steps lie together. Observations are one list of frames:
a step's `obs` is the frame before its `next_obs`, so it is stored only if it is not the last
step's `next_obs`. A chunk needs no other to be read.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

VALID, FIRST, TERMINATED, TRUNCATED, OWN_FRAME = (np.uint8(1 << bit) for bit in range(5))
DONE = TERMINATED | TRUNCATED


class Block(NamedTuple):
    """Transitions as [time, env] arrays, with one for each part of a space."""

    obs: Sequence[np.ndarray]
    action: Sequence[np.ndarray]
    next_obs: Sequence[np.ndarray]
    reward: np.ndarray
    flags: np.ndarray


class Order:
    """Where a chunk's steps lie, from its [env, time] flags. Arrays have one entry a step."""

    def __init__(self, flags: np.ndarray) -> None:
        self.env, self.time = np.nonzero(flags & VALID)
        self.flags = flags[self.env, self.time]

    def has(self, flag: np.uint8) -> np.ndarray:
        return self.flags & flag != 0

    @cached_property
    def next_frame(self) -> np.ndarray:
        return np.cumsum(1 + self.has(OWN_FRAME)) - 1

    @cached_property
    def by_time(self) -> np.ndarray:
        """The steps in the order in which they happened."""
        return np.argsort(self.time, kind="stable")


def to_columns(block: Block, playing: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return a chunk's arrays, and which envs are in an episode after it, given those before."""
    flags = block.flags.T.copy()
    order = Order(flags)
    env, time = order.env, order.time
    opens = np.diff(env, prepend=-1) != 0
    closes = np.diff(env, append=-1) != 0

    # A reset marked on a filler row ends the episode too.
    resets = np.cumsum(flags & FIRST != 0, axis=1)
    before = np.where(opens, 0, np.roll(resets[env, time], 1))
    first = (resets[env, time] > before) | np.where(
        opens, ~playing[env], np.roll(order.has(DONE), 1)
    )
    counted = np.zeros(len(flags), int)
    counted[env[closes]] = resets[env, time][closes]
    playing = playing.copy()
    playing[env[closes]] = ~order.has(DONE)[closes]
    playing &= resets[:, -1] == counted

    own = first | opens | (np.diff(time, prepend=0) != 1)
    pairs = [_alike(*pair) for pair in zip(block.obs, block.next_obs, strict=True)]
    for obs, next_obs in pairs:
        own |= _jumps(obs, next_obs)[time, env]
    order.flags = (order.flags & ~FIRST) | first * FIRST | own * OWN_FRAME
    flags[:] = 0
    flags[env, time] = order.flags

    columns = {"flags": flags, "reward": block.reward[time, env]}
    columns |= {f"action{part}": values[time, env] for part, values in enumerate(block.action)}
    # Each frame is fetched from `next_obs`, and then the few that come from `obs` are put right.
    source = np.repeat(time * len(flags) + env, 1 + own)
    for part, (obs, next_obs) in enumerate(pairs):
        frames = next_obs.reshape(flags.size, *next_obs.shape[2:]).take(source, 0)
        frames[order.next_frame[own] - 1] = obs[time[own], env[own]]
        columns[f"frames{part}"] = frames
    return columns, playing


def _alike(obs: np.ndarray, next_obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    dtype = np.result_type(obs, next_obs)
    return np.ascontiguousarray(obs, dtype), np.ascontiguousarray(next_obs, dtype)


def _jumps(obs: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
    """Where `obs` differs, in any bit, from the `next_obs` of the row before."""
    jumps = np.zeros(obs.shape[:2], bool)
    if obs.size:
        later, earlier = (
            values.reshape(*jumps.shape, -1).view(np.uint8) for values in (obs, next_obs)
        )
        for start in range(1, len(obs), rows := max(1, 2**20 // later[0].size)):
            span = later[start : start + rows]
            differs = span != earlier[start - 1 : start - 1 + len(span)]
            if differs.any():
                jumps[start : start + rows] = differs.any(-1)
    return jumps
