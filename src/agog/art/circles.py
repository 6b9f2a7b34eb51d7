"""The legal circles of Schmidhuber's "Low-Complexity Art" (1997), and where they cross.

A circle (level, i, j) has radius r = 2^-level and centre r(i + j/2, j√3/2). The frame is (0, 0, 0).
"""

import math
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from agog.errors import AgogError
from agog.util.pcg import kernel

MAX_LEVEL = 9
CHANGES = (0, 1, -1, 2, -2)  # of level, from one arc of a chain to the next
SAME_ANGLE = 1e-6
ANGLE, NEXT_I, NEXT_J, NEXT_ANGLE = range(4)

Circle = tuple[int, int, int]


@kernel
def centre(level: int, i: int, j: int) -> tuple[float, float]:
    return (i + j / 2) / (1 << level), j * math.sqrt(0.75) / (1 << level)


@kernel
def is_legal(level: int, i: int, j: int) -> bool:
    """Whether the circle overlaps the frame. To touch it is not enough."""
    return 0 <= level <= MAX_LEVEL and i * i + i * j + j * j < ((1 << level) + 1) ** 2


@cache
def circles_of(level: int) -> np.ndarray:
    """The (i, j) of a level's legal circles, from the middle outwards."""
    reach = 2**level + 1
    i, j = np.indices((2 * (reach * 7 // 6) + 1,) * 2).reshape(2, -1) - reach * 7 // 6
    norms = i * i + i * j + j * j
    order = np.argsort(norms, kind="stable")[: np.count_nonzero(norms < reach**2)]
    return np.column_stack([i[order], j[order]])


def number_of(circle: Circle) -> int:
    """Circles are numbered from 1, by decreasing size."""
    if not is_legal(*circle):
        raise AgogError(f"{circle} is not a legal circle")
    level, i, j = circle
    places = circles_of(level)
    place = np.flatnonzero((places[:, 0] == i) & (places[:, 1] == j))[0]
    return 1 + int(place) + sum(len(circles_of(larger)) for larger in range(level))


def numbered(number: int) -> Circle:
    for level in range(MAX_LEVEL + 1):
        if number <= len(circles_of(level)):
            i, j = circles_of(level)[number - 1].tolist()
            return level, i, j
        number -= len(circles_of(level))
    raise AgogError("it names a circle that does not exist")


def meeting_angles(circle: Circle, other: Circle) -> list[float]:
    """The angles on `circle` of the points, if any, where `other` crosses or touches it."""
    finest = max(circle[0], other[0])
    radius, reach = 1 << finest - circle[0], 1 << finest - other[0]
    i, j = (other[axis] * reach - circle[axis] * radius for axis in (1, 2))
    norm = i * i + i * j + j * j
    if norm == 0 or not (radius - reach) ** 2 <= norm <= (radius + reach) ** 2:
        return []
    towards = math.atan2(j * math.sqrt(0.75), i + j / 2)
    along = norm + radius**2 - reach**2
    spread = math.atan2(math.sqrt(4 * radius**2 * norm - along**2), along)
    touches = along**2 == 4 * radius**2 * norm
    return [towards + side * spread for side in (1, -1)[: 2 - touches]]


@cache
def crossings() -> tuple[np.ndarray, np.ndarray]:
    """Any circle's crossings by angle, as a table [change, i % 4, j % 4, crossing]; and counts."""
    table, counts = np.zeros((len(CHANGES), 4, 4, 128, 4)), np.zeros(len(CHANGES) * 16, np.int64)
    for place, (change, i, j) in enumerate(product(CHANGES, range(4), range(4))):
        circle, rows = (2, i, j), []
        near_i, near_j, span = scaled(i, change), scaled(j, change), 6 if change > 0 else 3
        for di, dj in product(range(-span, span + 1), repeat=2):
            other = (2 + change, near_i + di, near_j + dj)
            here, there = meeting_angles(circle, other), meeting_angles(other, circle)[::-1]
            for angle, next_angle in zip(here, there, strict=True):
                angle = (angle + SAME_ANGLE / 2) % math.tau - SAME_ANGLE / 2
                rows.append((angle, di, dj, next_angle))
        rows.sort(key=lambda row: (round(row[ANGLE], 6), row[NEXT_I], row[NEXT_J]))
        table[place // 16, i, j, : len(rows)], counts[place] = rows, len(rows)
    return table, counts.reshape(-1, 4, 4)


@kernel
def scaled(index: int, change: int) -> int:
    """A lattice index at another level, rounded down."""
    return index << change if change >= 0 else index >> -change


@kernel
def first_ahead(rows: Any, count: int, angle: float, direction: int) -> int:
    """The first of a circle's crossings that lies beyond `angle`. It may need wrapping round."""
    angle = (angle + SAME_ANGLE / 2) % math.tau - SAME_ANGLE / 2 + direction * SAME_ANGLE
    passed = 0
    while passed < count and rows[passed, ANGLE] < angle:
        passed += 1
    return passed if direction > 0 else passed - 1


@kernel
def sweep(start: float, end: float, direction: int) -> float:
    """The angle turned from start to end: above 0, and a full turn at most."""
    return (direction * (end - start) - SAME_ANGLE) % math.tau + SAME_ANGLE
