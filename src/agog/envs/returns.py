"""Checks what one environment returns, and puts it into its plainest form."""

import reprlib
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from math import isfinite, nan
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from agog.envs.faults import INTERFACE, EnvError
from agog.spaces.parts import READABLE, Path
from agog.transitions import to_numpy

_INT = np.dtype(np.int64)
_NUMBERS = [np.dtype(code) for code in "?bhiqBHIQefd"]


def from_reset(result: Any) -> tuple[Any, Mapping]:
    obs, info = _values(result, 2)
    return obs, _info(info)


def from_step(result: Any) -> tuple[Any, float, bool, bool, Mapping]:
    # This runs for every step of every env, so the usual types are asked about first.
    usual = type(result) is tuple and len(result) == 5
    obs, reward, terminated, truncated, info = result if usual else _values(result, 5)
    paid = reward if isinstance(reward, (float, int)) else _number(reward)
    if not isfinite(paid):
        raise EnvError(f"its reward is {_shown(reward)}, not one finite number")
    if type(terminated) is not bool:
        terminated = _flag(terminated, "terminated")
    if type(truncated) is not bool:
        truncated = _flag(truncated, "truncated")
    return obs, paid, terminated, truncated, _info(info)


def from_vector_step(result: Any, count: int) -> tuple[Any, Any, Any, Any, Mapping]:
    """As `from_step`, for a batch. The rewards and the flags are new arrays."""
    obs, reward, terminated, truncated, info = _values(result, 5)
    reward, terminated, truncated = (
        _converted(value, np.dtype(kind), (count,), name).astype(kind)
        for value, kind, name in (
            (reward, float, "reward"),
            (terminated, bool, "terminated"),
            (truncated, bool, "truncated"),
        )
    )
    for env in np.flatnonzero(~np.isfinite(reward)):
        raise EnvError(f"the reward of env {env} is {reward[env]}, not a finite number")
    return obs, reward, terminated, truncated, _info(info)


class Rows:
    """A batch of a space's observations, which are copied in one env at a time.

    Attributes:
        batch: The arrays, nested as the space is. A part that agog cannot read holds zeros.
    """

    def __init__(self, space: spaces.Space, count: int) -> None:
        self._leaves: list[tuple[Path, np.ndarray, set[np.dtype], tuple[int, ...]]] = []
        self.batch = self._allocate(space, (), count)

    def put(self, row: int, obs: Any) -> None:
        for path, rows, safe, shape in self._leaves:
            value = obs
            try:
                for key in path:
                    value = value[key]
            except (LookupError, TypeError):
                raise EnvError(f"its {_label(path)} is missing from {_shown(obs)}") from None
            if type(value) is np.ndarray:
                fits = value.shape == shape and value.dtype in safe
            else:
                fits = type(value) in (int, np.int64) and not shape and _INT in safe
            rows[row] = value if fits else _converted(value, rows.dtype, shape, _label(path))

    def put_all(self, batch: Any) -> None:
        for path, rows, *_ in self._leaves:
            try:
                value = reduce(getitem, path, batch)
            except (LookupError, TypeError):
                raise EnvError(f"its {_label(path)} is missing from {_shown(batch)}") from None
            rows[:] = _converted(value, rows.dtype, rows.shape, _label(path))

    def take(self, other: "Rows", envs: np.ndarray) -> None:
        """Copy these envs' rows from another batch of the same space."""
        for ours, theirs in zip(self._leaves, other._leaves, strict=True):
            ours[1][envs] = theirs[1][envs]

    def _allocate(self, space: spaces.Space, path: Path, count: int) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: self._allocate(space[key], (*path, key), count) for key in space}
        if isinstance(space, spaces.Tuple):
            return tuple(self._allocate(s, (*path, at), count) for at, s in enumerate(space))
        if not isinstance(space, READABLE):
            return np.zeros(count)
        rows = np.zeros((count, *(space.shape or ())), space.dtype)
        rounds = rows.dtype.kind == "f"
        safe = {kind for kind in _NUMBERS if rounds or np.can_cast(kind, rows.dtype)}
        self._leaves.append((path, rows, safe, rows.shape[1:]))
        return rows


def _converted(value: Any, dtype: np.dtype, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = np.array(None)
    with suppress(ValueError, TypeError):  # a ragged list
        array = to_numpy(value)
        if array.dtype == object:
            array = np.array(array.tolist())
    if array.dtype.kind not in "biuf":
        raise EnvError(f"its {name} is {_shown(value)}, not an array of numbers")
    if array.shape != shape:
        raise EnvError(f"its {name} has shape {array.shape}, but {shape} was expected")
    if array.dtype == dtype or dtype.kind == "f":
        return array
    with np.errstate(invalid="ignore"):
        changed = array.astype(dtype) != array
    if changed.any():
        raise EnvError(f"its {name} holds {array[changed][0]}, but its space is of {dtype}")
    return array


def _label(path: Path) -> str:
    return f"obs[{'.'.join(map(str, path))!r}]" if path else "obs"


def _shown(value: Any) -> str:
    return " ".join(reprlib.repr(value).split())


def _values(result: Any, count: int) -> Any:
    several = isinstance(result, (tuple, list))
    if not (several and len(result) == count):
        got = f"{len(result)} values" if several else _shown(result)
        raise EnvError(f"it returned {got}, not {count} values. {INTERFACE}")
    return result


def _info(info: Any) -> Mapping:
    if isinstance(info, dict):
        return info.copy()  # the next env may fill the same dict
    if not isinstance(info, Mapping):
        raise EnvError(f"its info is {_shown(info)}, not a dict. {INTERFACE}")
    return info


def _number(value: Any) -> float:
    """The one number that `value` holds, or else NaN."""
    with suppress(ValueError, TypeError):
        item = (value if isinstance(value, np.generic) else to_numpy(value)).item()
        return nan if isinstance(item, (str, bytes)) else float(item)
    return nan


def _flag(value: Any, name: str) -> bool:
    if type(value) is np.bool_:
        return bool(value)
    if (number := _number(value)) not in (0, 1):
        raise EnvError(f"its {name} is {_shown(value)}, not True or False")
    return number == 1
