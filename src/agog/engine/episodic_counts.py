"""What each env's episode has seen and tried so far, kept as hashes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import Array, Stateful, confirm
from agog.engine.hashing import StateHasher, scrambled
from agog.spaces.components import Components, Shape
from agog.steps import Steps

# For each env. A step fills up to two, and each episode clears them all. So the table grows only
# once an episode is long, and beyond about 5,000 steps it forgets by overwriting.
SLOTS, LARGE_SLOTS = 4096, 16384
PROBES = 8
MAX_ACTIONS = 32  # with more, the features leave out what each action led to
TRACE_RATES = (1.0, 0.25, 0.05)


class EpisodicCounts(Stateful):
    """For each env, the episode's visit counts and where each action led from each observation."""

    saved = ("keys", "values", "current", "age", "traces")

    def __init__(self, actions: Shape, num_envs: int) -> None:
        simple = actions.width == len(actions.sizes) == 1 and actions.sizes[0] <= MAX_ACTIONS
        self.choices = actions.sizes[0] if simple else 0
        self.width = len(TRACE_RATES) + 1 + 2 * self.choices
        self.keys: np.ndarray = np.zeros((num_envs, SLOTS), np.uint64)
        self.values: np.ndarray = np.zeros((num_envs, SLOTS), np.int32)
        self.current = np.zeros(num_envs, np.uint64)
        self.age = np.zeros(num_envs, np.int64)  # 0 between episodes
        self.traces = np.zeros((num_envs, len(TRACE_RATES)))

    def saved_forms(self) -> dict[str, Any]:
        envs = len(self.age)
        return {"keys": Array(np.uint64, envs, None), "values": Array(np.int32, envs, None)}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        sized = self.keys.shape == self.values.shape and self.keys.shape[1] in (SLOTS, LARGE_SLOTS)
        confirm(sized, "has tables of a wrong size")

    def follow(self, steps: Steps, hasher: StateHasher) -> None:
        """Remember `steps`, and fill in their `first`, `age` and `visits`."""
        steps.age, steps.visits = self.walk(
            hasher.keys(steps.obs),
            steps.action,
            hasher.keys(steps.next_obs),
            steps.valid,
            steps.first,
            steps.done,
        )
        steps.first = steps.valid & (steps.age == 0)

    def walk(
        self,
        keys: np.ndarray,
        action: Components,
        next_keys: np.ndarray,
        valid: np.ndarray,
        first: np.ndarray,
        done: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Remember hashed [time, env] steps. Returns their ages, and earlier visits of each end."""
        if self.keys.shape[1] == SLOTS and self.age.max() + len(valid) > SLOTS // 4:
            # Wherever the larger table looks for a key, it finds a copy.
            self.keys, self.values = (
                np.tile(table, LARGE_SLOTS // SLOTS) for table in (self.keys, self.values)
            )
        tables = self.keys, self.values, self.current, self.age, self.traces
        return _walk(*tables, self.choices, keys, action.categories, next_keys, valid, first, done)

    def end(self, envs: np.ndarray | slice) -> None:
        """End these envs' episodes."""
        self.age[envs] = 0

    def features(self, ended: np.ndarray | None = None) -> np.ndarray:
        """[env, width], each from 0 to 1, and all 0 before an episode's first step.

        In order: three traces of recent first sights, how familiar this observation is, and for
        each action whether it was tried from here and how familiar its outcome is.
        Where `ended`, they describe the last observation of the episode that is just over.
        """
        live = self.age > 0 if ended is None else (self.age > 0) | ended
        return _features(self.keys, self.values, self.current, live, self.traces, self.choices)


@njit(inline="always")
def _slot(keys: np.ndarray, env: int, key: np.uint64) -> np.int64:
    """Where `key` is, or else where to put it."""
    home, last = np.int64(key >> np.uint64(40)), keys.shape[1] - 1
    for probe in range(PROBES):
        slot = (home + probe) & last
        if keys[env, slot] == key or keys[env, slot] == 0:
            return slot
    return home & last


@njit(inline="always")
def _pair(key: np.uint64, action: int) -> np.uint64:
    return scrambled(key + np.uint64(action + 1) * np.uint64(0x9E3779B97F4A7C15))


@njit(cache=True, nogil=True)
def _walk(
    keys: np.ndarray,
    values: np.ndarray,
    current: np.ndarray,
    age: np.ndarray,
    traces: np.ndarray,
    choices: int,
    before: np.ndarray,
    actions: np.ndarray,
    after: np.ndarray,
    valid: np.ndarray,
    first: np.ndarray,
    done: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """An observation's slot holds its count; a pair's holds the slot of its outcome."""
    ages, visits = np.zeros(valid.shape, np.int64), np.zeros(valid.shape, np.int64)
    for env in range(valid.shape[1]):
        for time in range(len(valid)):
            if first[time, env]:
                age[env] = 0
            if not valid[time, env]:
                continue
            if age[env] == 0:
                keys[env], traces[env] = 0, 0
                slot = _slot(keys, env, before[time, env])
                keys[env, slot], values[env, slot] = before[time, env], 1
            current[env] = key = after[time, env]
            slot = _slot(keys, env, key)
            seen = values[env, slot] if keys[env, slot] == key else 0
            keys[env, slot], values[env, slot] = key, min(seen + 1, 2**30)
            if choices:
                pair = _pair(before[time, env], actions[time, env, 0])
                pair_slot = _slot(keys, env, pair)
                keys[env, pair_slot], values[env, pair_slot] = pair, slot
            for trace in range(len(TRACE_RATES)):
                traces[env, trace] += TRACE_RATES[trace] * ((seen == 0) - traces[env, trace])
            ages[time, env], visits[time, env] = age[env], seen
            age[env] = 0 if done[time, env] else age[env] + 1
    return ages, visits


@njit(cache=True, nogil=True)
def _features(
    keys: np.ndarray,
    values: np.ndarray,
    current: np.ndarray,
    live: np.ndarray,
    traces: np.ndarray,
    choices: int,
) -> np.ndarray:
    start = len(TRACE_RATES) + 1
    out = np.zeros((len(keys), start + 2 * choices), np.float32)
    for env in range(len(keys)):
        if not live[env]:
            continue
        for trace in range(len(TRACE_RATES)):
            out[env, trace] = traces[env, trace]
        out[env, start - 1] = 1 - max(values[env, _slot(keys, env, current[env])], 1) ** -0.5
        for action in range(choices):
            pair = _pair(current[env], action)
            slot = _slot(keys, env, pair)
            if keys[env, slot] == pair:
                out[env, start + action] = 1
                outcome = keys[env, values[env, slot] & (keys.shape[1] - 1)]
                seen = max(values[env, _slot(keys, env, outcome)], 1)
                out[env, start + choices + action] = 1 - seen**-0.5
    return out
