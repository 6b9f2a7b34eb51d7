"""The paper's world: a point in a square field. The room's coordinates are ours."""

from typing import Any

import numpy as np

from agog.betting.layout import BLOCK, KEPT_MOVES, MAP_CELLS, VALUES
from agog.util.pcg import kernel

SIDE = 1000.0
START = 50.0
STRIDE = 12
SIGHT = 24
HISTORY = 81  # the cells that move up when an input changes
_ANGLES = 2 * np.pi * np.arange(VALUES) / VALUES
DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1).round(15)


@kernel
def in_wall(x: float, y: float) -> bool:
    """The room is [700, 900] × [350, 550], with walls 30 thick and a door in the west wall."""
    outer = (x >= 670) & (x <= 930) & (y >= 320) & (y <= 580)
    interior = (x > 700) & (x < 900) & (y > 350) & (y < 550)
    door = (x <= 700) & (y > 350) & (y < 450)
    return outer & (not interior) & (not door)


@kernel
def _blocked(m: Any, heading: int, distance: int) -> bool:
    x = m.position[0] + distance * DIRECTIONS[heading, 0]
    y = m.position[1] + distance * DIRECTIONS[heading, 1]
    return (min(x, y) < 0) | (max(x, y) > SIDE) | (m.room and in_wall(x, y))


@kernel
def set_input(m: Any, cell: int, value: Any) -> bool:
    """Returns whether the input changed."""
    changed = m.memory[cell] != value
    m.memory[cell] = value
    return changed


@kernel
def shift_history(m: Any) -> None:
    for block in range(HISTORY // BLOCK, 0, -1):
        for cell in range(BLOCK):
            m.memory[block * BLOCK + cell] = m.memory[(block - 1) * BLOCK + cell]


@kernel
def sense(m: Any, pay: int) -> None:
    changed = set_input(m, np.int64(8), pay)
    for axis in range(2):
        changed |= set_input(m, axis, int(m.position[axis] + 0.5))
    changed |= set_input(m, np.int64(2), (100 * m.heading + VALUES // 2) // VALUES)
    for turn in range(4):
        heading = (m.heading - turn * VALUES // 4) % VALUES
        changed |= set_input(m, 3 + turn, SIGHT * _blocked(m, heading, np.int64(SIGHT)))
    if changed:
        shift_history(m)


@kernel
def move(m: Any) -> int:
    """Take a stride unless the path is blocked. Returns the pay."""
    near_room = m.room and abs(m.position[0] - 800) < 150 and abs(m.position[1] - 450) < 150
    for distance in range(1 if near_room else STRIDE, STRIDE + 1):
        if _blocked(m, m.heading, distance):
            return 0
    x = m.position[0] + STRIDE * DIRECTIONS[m.heading, 0]
    y = m.position[1] + STRIDE * DIRECTIONS[m.heading, 1]
    m.trail[m.moves % KEPT_MOVES, 0], m.trail[m.moves % KEPT_MOVES, 1] = x, y
    m.moves += 1
    scale = MAP_CELLS / (SIDE + 1e-6)
    m.visits[int(y * scale), int(x * scale)] += 1
    in_corner = x >= 900 and y >= 900
    pay = 0
    if in_corner or (m.room and 800 <= x <= 900 and 450 <= y <= 550):
        m.goals[0 if in_corner else 1] += 1
        pay = m.paid * (100 if in_corner else 1000)
        m.external += pay
        x, y, m.heading = START, START, 0
    m.position[0], m.position[1] = x, y
    return pay
