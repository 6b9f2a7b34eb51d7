"""The instruction cycle of the betting machine."""

from typing import Any

import numpy as np

from agog.betting import layout as op
from agog.betting.field import move, sense, set_input, shift_history
from agog.betting.layout import BLOCK, COLUMNS, KEPT_BETS, LEFT, MODULUS, RIGHT, VALUES
from agog.betting.modules import (
    change_probability,
    copy_column,
    copy_the_winner,
    draw_address,
    draw_instruction,
    draw_value,
    refresh,
)
from agog.util.pcg import below, chance, kernel

TIME_UP, STACKS_FULL, WANTS_MOVE = range(3)
HEADROOM = COLUMNS + 2  # the most that one instruction adds to a stack


@kernel
def run(machine: Any, stack: Any, backups: Any, bets: Any, until: int) -> int:
    """Run until the clock reaches `until`, or the caller is needed. Returns which."""
    m = machine[0]
    capacity = backups.shape[1] - HEADROOM
    while m.time < until:
        if max(m.backups[0], m.backups[1], m.checkpoints[0], m.checkpoints[1]) > capacity:
            return STACKS_FULL
        at = m.pointer
        instruction = draw_instruction(m, at)
        m.instructions += 1
        target: Any = -1
        if instruction <= op.INIT:
            target = _compute(m, instruction, at)
        elif instruction >= op.MOVE_DIST_LEFT:
            _modify(m, stack, backups, instruction, at)
        elif instruction == op.MOVE_AGENT:
            if not m.foreign:
                sense(m, move(m))
        elif instruction == op.SET_DIRECTION:
            m.heading = draw_value(m, at + 1)
            if not m.foreign:
                sense(m, np.int64(0))
        elif instruction == op.BET:
            _bet(m, bets, at)
        elif instruction == op.SSA_AND_COPY:
            if draw_value(m, at + 1) < 5 and m.learning:
                copy_the_winner(m, stack, backups)
        elif instruction >= op.ENABLE_LEFT:
            m.blocked[instruction & 1] &= draw_value(m, at + 1) >= 10
        else:
            x, value = draw_address(m, at + 1), draw_value(m, at + 3)
            read = int(MODULUS * m.modules[instruction & 1, x, value])
            _write(m, x, read, instruction, x, value)
        if target < 0:
            target = np.int64(draw_address(m, at + 7))
        m.pointer = np.uint64(target) // np.uint64(BLOCK) * np.uint64(BLOCK)
        if m.foreign and instruction == op.MOVE_AGENT:
            return WANTS_MOVE
    return TIME_UP


@kernel
def perceive(machine: Any, inputs: np.ndarray, pay: float) -> None:
    """Take in what a move in another world showed and paid."""
    m = machine[0]
    m.external += pay
    changed = set_input(m, np.int64(8), int(np.rint(min(max(pay, -MODULUS), MODULUS))))
    for cell in range(len(inputs)):
        changed |= set_input(m, cell, inputs[cell])
    if changed:
        shift_history(m)


@kernel
def refresh_all(machine: Any) -> None:
    for column in range(COLUMNS):
        refresh(machine[0], column)


@kernel
def _write(m: Any, cell: Any, value: int, instruction: int, x: Any, y: Any) -> None:
    if cell >= BLOCK:
        m.memory[cell] = value
        m.writers[cell, 0], m.writers[cell, 1], m.writers[cell, 2] = instruction, x, y


@kernel
def _compute(m: Any, instruction: int, at: int) -> Any:
    """Jumps, arithmetic and assignment. Returns where a jump leads, or -1."""
    x, y = draw_address(m, at + 1), draw_address(m, at + 3)
    first, second = np.int64(m.memory[x]), np.int64(m.memory[y])
    if instruction >= op.MOV:
        _write(m, y, first if instruction == op.MOV else np.int64(x), instruction, x, y)
        return -1
    z = draw_address(m, at + 5)
    if instruction <= op.JMPEQ:
        taken = first < second if instruction == op.JMPL else first == second
        return np.int64(z) if taken else -1
    if instruction == op.DIV:
        if second == 0:
            return -1
        result = first // second
    else:
        result = first + second * (1 - 2 * (instruction == op.SUB))
        result = first * second if instruction == op.MUL else result
    _write(m, z, result % MODULUS, instruction, x, y)
    return -1


@kernel
def _modify(m: Any, stack: Any, backups: Any, instruction: int, at: int) -> None:
    column, side = draw_address(m, at + 1), instruction & 1
    if instruction <= op.MOVE_DIST_RIGHT:
        source = draw_address(m, at + 3)
        if m.learning:
            copy_column(m, stack, backups, side, column, m.modules[side, source])
        return
    value = draw_value(m, at + 3)
    if not m.learning:
        return
    increase = (instruction <= op.INC_RIGHT) | (instruction == op.INC_BOTH)
    if instruction >= op.INC_BOTH:
        side = below(m.dice, np.int64(2))
        change_probability(m, stack, backups, 1 - side, column, value, increase)
    change_probability(m, stack, backups, side, column, value, increase)


@kernel
def _says_equal(m: Any, side: int, column: int) -> bool:
    m.time += 1
    belief = 0.0
    for value in range(VALUES // 2 + 1, VALUES):
        belief += m.modules[side, column, value]
    return chance(m.dice) < belief


@kernel
def _bet(m: Any, bets: Any, at: int) -> None:
    x, y = draw_address(m, at + 1), draw_address(m, at + 3)
    left, right = _says_equal(m, np.int64(LEFT), at + 5), _says_equal(m, np.int64(RIGHT), at + 5)
    if left == right or not m.curious:
        return
    equal = m.memory[x] == m.memory[y]
    gain = 1 if left == equal else -1
    m.lead += gain
    if m.lead * m.leader <= 0 and m.lead != 0:
        m.lead_changes += m.leader != 0
        m.leader = gain
    record = bets[m.bets % KEPT_BETS]
    m.bets += 1
    record.cells[0], record.cells[1], record.equal, record.left_gain = x, y, equal, gain
    for part in range(3):
        record.writers[0, part], record.writers[1, part] = m.writers[x, part], m.writers[y, part]
    if set_input(m, np.int64(7), np.int64(1 if left else -1)):
        shift_history(m)
