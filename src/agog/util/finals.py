"""Saves an episode's final observation from an env that reuses its array.

A vector env that resets in the same step does not copy that observation first.
"""

import sys
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv

from agog.errors import AgogError
from agog.transitions import map_leaves

ERRAND = "agog_copy_finals"  # the attribute under which a worker process is sent its errand


def copy_finals(envs: Any) -> None:
    """Make each env of a vector env, Gymnasium's or SB3's, copy its final observations."""
    inner = getattr(envs, "unwrapped", envs)
    if isinstance(inner, AsyncVectorEnv) or hasattr(inner, "remotes"):
        inner.set_attr(ERRAND, _guard_in_worker)
        (inner.call if isinstance(inner, AsyncVectorEnv) else inner.env_method)(ERRAND)
    elif isinstance(members := getattr(inner, "envs", None), list | tuple):
        for env in members:
            _guard(env)


def _guard_in_worker() -> None:
    # Workers will call a function, but pass it no env. Both libraries hold theirs in this local.
    _guard(sys._getframe(1).f_locals.get("env"))


def _guard(env: Any) -> None:
    # A wrapper would hide the env's own attributes from the user's code.
    if isinstance(env, gym.Env) and getattr(env.step, "func", None) is not _step:
        vars(env)["step"] = partial(_step, env.step)


def _step(step: Callable[[Any], Any], action: Any) -> Any:
    outcome = step(action)
    return (deepcopy(outcome[0]), *outcome[1:]) if any(outcome[2:4]) else outcome


class ReuseWatch:
    """Catches a lost final observation, where `copy_finals` could not reach the envs.

    One that equals the reset's proves nothing. One that then follows the new episode is the
    env's live array.
    """

    def __init__(self) -> None:
        self._suspects: dict[int, list[tuple[np.ndarray, np.ndarray, int]]] = {}

    def note(self, env: int, final: Any, obs: Any) -> None:
        """Watch the parts of `final` that equal those of `obs`, [1, env], after a reset."""
        pairs: list[tuple[np.ndarray, Any]] = []
        map_leaves(lambda *pair: pairs.append(pair), obs, final)
        self._suspects[env] = [
            (part, part.copy(), index)
            for index, (rows, part) in enumerate(pairs)
            if isinstance(part, np.ndarray) and np.array_equal(part, rows[0, env])
        ]
        if not self._suspects[env]:
            del self._suspects[env]

    def check(self, obs: Any) -> None:
        if not self._suspects:
            return
        leaves: list[np.ndarray] = []
        map_leaves(leaves.append, obs)
        for env, suspects in list(self._suspects.items()):
            for part, before, index in suspects:
                now = leaves[index][0, env]
                if not np.array_equal(now, before) and np.array_equal(now, part):
                    raise AgogError(
                        f"env {env} reuses its observation array, so its reset overwrote an "
                        "episode's final observation. Return a copy from the env's step, or give "
                        "Recorder the vector environment in place of a mode's name"
                    )
            # An array that stayed behind while the observation moved on is cleared.
            suspects[:] = [s for s in suspects if np.array_equal(leaves[s[2]][0, env], s[1])]
            if not suspects:
                del self._suspects[env]
