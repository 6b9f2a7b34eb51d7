"""A model for floats: least squares foretells each, and its bits are coded around the forecast.

Only +, −, × and ÷ touch the floats, in a fixed order, so all IEEE machines agree.
"""

from typing import Any

import numpy as np
from numba import njit

from agog.history.compress.coder import Coder, code_bit, code_plainly, inner, mix
from agog.history.compress.rows import BEGINS, STEP, Context

GROUP = 16  # components that foretell each other
PRIOR = 1e4  # the variance of a weight before any data
LARGEST = 1e100  # larger values, and NaN, count as this in the model
FLAT = 0.125  # within a span of this many usual errors, the density counts as flat


class Reals:
    """Rows of float32 or float64, given as their bit patterns."""

    def __init__(self, stream: int, envs: int, width: int, drives: int) -> None:
        self.stream = stream
        self.groups = []
        for start in range(0, width, GROUP):
            size = min(GROUP, width - start)
            features = 1 + 2 * size + drives  # a constant, the values, their changes, the action
            self.groups.append(
                (
                    np.zeros((envs, size), np.int64),  # the last patterns
                    np.zeros((envs, features)),
                    PRIOR * np.eye(features),
                    np.zeros((features, size)),
                    np.ones((3, size)),  # usual errors: lately, for longer, and of first rows
                )
            )

    def code(self, coder: Coder, rows: np.ndarray, context: Context, depth: int) -> None:
        for start, model in zip(range(0, rows.shape[1], GROUP), self.groups, strict=True):
            columns = rows[:, start : start + GROUP]
            patterns = columns.astype(np.int64, order="C")
            known = context.env, context.relation, context.kind, context.drive
            shape = self.stream, start, depth
            coder.run(_code_reals, columns.nbytes, shape, model, patterns, *known)
            columns[:] = patterns


@inner
def _value(pattern: int, size: int) -> float:
    if size == 32:
        value = np.float64(np.int32(pattern).view(np.float32))
    else:
        value = np.int64(pattern).view(np.float64)
    if not abs(value) < LARGEST:
        return -LARGEST if pattern >> size - 1 & 1 else LARGEST
    return value


@inner
def _level(errors: float) -> int:
    """Round a number of usual errors to one of 64 levels: its sign, exponent and a bit or two."""
    size: Any = np.float64(abs(errors) + 0.5).view(np.int64) - np.float64(0.5).view(np.int64)
    level = min(size >> 50, 12 + (size >> 52), 31)
    return 32 + level if errors > 0 else level


@njit(cache=True, nogil=True, error_model="numpy")
def _code_reals(
    state: Any,
    data: np.ndarray,
    shape: Any,
    model: Any,
    rows: np.ndarray,
    env: np.ndarray,
    relation: np.ndarray,
    kind: np.ndarray,
    drive: np.ndarray,
) -> None:
    s = state[0]
    stream, start, size = shape
    lasts, features, covariance, weights, usual = model
    width = rows.shape[1]
    change, errors, gain = np.zeros(width), np.zeros(width), np.zeros(len(weights))
    for at in range(len(rows)):
        last, seen, begins = lasts[env[at]], features[env[at]], relation[at] == BEGINS
        seen[0] = 1
        for index in range(drive.shape[1]):
            seen[1 + 2 * width + index] = drive[at, index]
        change[:] = 0
        for feature in range(len(seen)):
            for column in range(width):
                change[column] += seen[feature] * weights[feature, column]
        neighbour = level = repeats = np.int64(0)
        for column in range(width):
            forecast = seen[1 + column] + change[column]
            if begins or not abs(forecast) < LARGEST:
                forecast = 0.0
            lately, longer = usual[2 * begins, column], usual[1 + begins, column]
            own = mix(stream, (start + column) << 2 | relation[at])
            for index in range(8):
                s.contexts[index] = mix(own, kind[at] * (index & 1) << 8 | repeats & 2**index - 1)
            s.contexts[6] = mix(own, last[column])
            pattern = rows[at, column]
            repeat = code_bit(s, data, int(pattern == last[column]), 16 * stream, np.int64(0))
            repeats = (repeats & 255) << 1 | repeat
            if not repeat:
                hints = own, kind[at], neighbour, level
                spread = forecast, lately, longer
                last[column] = _code_float(s, data, stream, size, hints, spread, pattern)
            rows[at, column] = neighbour = last[column]
            value = _value(last[column], size)
            errors[column] = value - forecast
            level = _level(errors[column] / longer)
            if not repeat:
                miss = abs(errors[column]) + 1e-100
                usual[2 * begins, column] += (miss - lately) / 4
                if not begins:
                    usual[1, column] += (miss - longer) / (8 if miss < longer / 64 else 64)
        if relation[at] == STEP:
            _learn(seen, errors, covariance, weights, gain)
        if relation[at] == STEP or begins:
            for column in range(width):
                value = _value(last[column], size)
                seen[1 + width + column] = 0 if begins else value - seen[1 + column]
                seen[1 + column] = value


@inner
def _code_float(
    s: Any, data: np.ndarray, stream: int, size: int, hints: Any, spread: Any, pattern: int
) -> Any:
    """Code the sign, and then halve the span of possible sizes, bit by bit."""
    own, kind, neighbour, level = hints
    forecast, lately, longer = spread
    known, near, far, flat = np.int64(0), -LARGEST, LARGEST, False
    for shift in range(size - 1, -1, -1):
        bit = pattern >> shift & 1
        if flat:
            zeros = int(known >> shift + 1 & 63 == 0)
            known |= code_plainly(s, data, bit, mix(own, shift << 1 | zeros)) << shift
            continue
        sign = shift == size - 1
        middle = _value(known | 1 << shift, size)
        a, b, c = near - forecast, middle - forecast, far - forecast
        way = (known >> size - 1 & 1) << 1 | sign
        slow = way << 18 | _level(a / longer) << 12 | _level(b / longer) << 6 | _level(c / longer)
        fast = way << 18 | _level(a / lately) << 12 | _level(b / lately) << 6 | _level(c / lately)
        prefix = mix(mix(own, known), shift)
        s.contexts[0], s.contexts[1] = mix(stream, slow), mix(own, slow)
        s.contexts[2], s.contexts[3] = mix(stream, fast), mix(own, fast)
        s.contexts[4], s.contexts[5] = prefix, mix(prefix, kind)
        s.contexts[6] = mix(prefix, neighbour)
        s.contexts[7] = mix(own, slow << 8 | level >> 1)
        bit = code_bit(
            s, data, bit, 16 * stream + 1 + min((size - 1 - shift) // 3, 14), np.int64(0)
        )
        known |= bit << shift
        if sign:
            near, far = 0.0, -LARGEST if bit else LARGEST
        elif bit:
            near = middle
        else:
            far = middle
        flat = shift < size - 12 and abs(far - near) < FLAT * min(lately, longer)
    return known << 64 - size >> 64 - size


@inner
def _learn(
    seen: np.ndarray,
    errors: np.ndarray,
    covariance: np.ndarray,
    weights: np.ndarray,
    gain: np.ndarray,
) -> None:
    """One step of recursive least squares. If rounding has ruined it, it starts again."""
    count, total = len(seen), 1.0
    for row in range(count):
        gain[row] = 0
    for row in range(count):
        for column in range(count):
            gain[column] += seen[row] * covariance[row, column]
    for row in range(count):
        total += seen[row] * gain[row]
    sound = 0.5 < total < LARGEST
    for row in range(count):
        share = gain[row] / total
        for column in range(count):
            shrunk = covariance[row, column] - share * gain[column]
            covariance[row, column] = shrunk if sound else PRIOR * (row == column)
        for column in range(len(errors)):
            weights[row, column] = weights[row, column] + share * errors[column] if sound else 0
