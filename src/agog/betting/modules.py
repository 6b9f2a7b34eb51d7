"""The two modules: drawing from them, changing them, and the success-story algorithm (SSA).

`m` is a MACHINE record. `stack` and `backups` are [2, capacity] arrays of CHECKPOINT and BACKUP.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from agog.betting.layout import BLOCK, COLUMNS, DEC_RIGHT, GET_LEFT, LEFT, RIGHT, VALUES
from agog.util.pcg import kernel, roll

SHRINK = 0.3  # the paper's λ
FLOOR = 0.004


@intrinsic
def _count_at_most(_: Any, sums: Any, limit: Any) -> Any:
    """Count a column's running sums that are at most `limit`, in one vector comparison."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), VALUES)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        row = builder.load(builder.bitcast(data, vector.as_pointer()), align=4)
        limits = builder.insert_element(vector(ir.Undefined), arguments[1], ir.IntType(32)(0))
        limits = builder.shuffle_vector(limits, limits, ir.VectorType(ir.IntType(32), VALUES)(None))
        mask = builder.bitcast(builder.fcmp_ordered("<=", row, limits), ir.IntType(VALUES))
        return builder.ctpop(builder.zext(mask, ir.IntType(64)))

    return types.uint64(sums, types.float32), build


@kernel
def _pick(sums: np.ndarray, bits: np.uint64) -> np.uint64:
    share = np.float32(np.int32(bits & np.uint64(0xFFFFFF))) * np.float32(2.0**-24)
    return _count_at_most(sums, share * sums[VALUES - 1])  # type: ignore[call-arg]


@kernel
def draw_instruction(m: Any, pointer: int) -> np.int64:
    m.time += 1
    return np.int64(_pick(m.instruction_sums[np.uint64(pointer) // np.uint64(BLOCK)], roll(m.dice)))


@kernel
def draw_value(m: Any, column: int) -> np.uint64:
    m.time += 1
    return _pick(m.argument_sums[np.uint64(column)], roll(m.dice))


@kernel
def draw_address(m: Any, column: int) -> np.uint64:
    """Draw from this column and the next."""
    m.time += 2
    bits = roll(m.dice)
    high = _pick(m.argument_sums[np.uint64(column)], bits)
    low = _pick(m.argument_sums[np.uint64(column + 1)], bits >> np.uint64(32))
    return high * np.uint64(VALUES) + low


@kernel
def refresh(m: Any, column: Any) -> None:
    """Bring what is derived from a column up to date."""
    column = np.uint64(column)
    left, right = m.modules[LEFT, column], m.modules[RIGHT, column]
    total, differs = 0.0, False
    for value in range(VALUES):
        total += left[value] * right[value]
        m.argument_sums[column, value] = total
        differs |= left[value] != right[value]
    m.differs[column] = differs
    if column % np.uint64(BLOCK) == 0:
        total = 0.0
        for value in range(VALUES):
            twin = value ^ 1 if GET_LEFT <= value <= DEC_RIGHT else value
            total += left[twin] * right[value]
            m.instruction_sums[column // np.uint64(BLOCK), value] = total


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for value in range(VALUES):
        target[value] = source[value]


@kernel
def reward(m: Any, side: int) -> float:
    return m.external + m.lead * (1 - 2 * side)


@kernel
def _rate(m: Any, stack: np.ndarray, side: int, height: int) -> float:
    """The reward per step since a checkpoint. The one at height 0 is birth."""
    since = stack[side, height]
    return (reward(m, side) - since.reward) / (m.time - since.time)


@kernel
def _undo_failures(m: Any, stack: np.ndarray, backups: np.ndarray, side: int) -> None:
    top = m.checkpoints[side]
    while top > 0 and not _rate(m, stack, side, top) > _rate(m, stack, side, top - 1):
        first = stack[side, top].first_backup
        for index in range(first, m.backups[side]):
            backup = backups[side, index]
            _copy(backup.values, m.modules[side, backup.column])
            refresh(m, backup.column)
        m.time += m.backups[side] - first
        m.backups[side] = first
        top -= 1
    m.checkpoints[side] = top


@kernel
def _push_checkpoint(m: Any, stack: np.ndarray, side: int) -> None:
    m.blocked[side] = True
    m.checkpoints[side] += 1
    top = stack[side, m.checkpoints[side]]
    top.time, top.reward, top.first_backup = m.time, reward(m, side), m.backups[side]


@kernel
def success_story(m: Any, stack: np.ndarray, backups: np.ndarray, side: int) -> None:
    """Unless blocked, undo the changes that no faster reward followed, and set a checkpoint."""
    if not m.blocked[side]:
        _undo_failures(m, stack, backups, side)
        _push_checkpoint(m, stack, side)


@kernel
def prepare_change(m: Any, stack: np.ndarray, backups: np.ndarray, side: int, column: Any) -> None:
    """Run SSA, and save the column under the top checkpoint if it is not there yet."""
    success_story(m, stack, backups, side)
    checkpoint = stack[side, m.checkpoints[side]].time
    if m.backed_up_at[side, column] != checkpoint:
        m.backed_up_at[side, column] = checkpoint
        backup = backups[side, m.backups[side]]
        backup.column = column
        _copy(m.modules[side, column], backup.values)
        m.backups[side] += 1
        m.time += 1


@kernel
def shift_probability(values: np.ndarray, value: Any, increase: bool) -> bool:
    """IncProb or DecProb. Returns false, changing nothing, if an entry would fall too low."""
    old = values[value]
    new = 1 - SHRINK * (1 - old) if increase else SHRINK * old
    scale = (1 - new) / (1 - old)
    too_low = new < FLOOR
    for other in range(VALUES):
        too_low |= (values[other] * scale < FLOOR) & (other != value)
    if too_low:
        return False
    for other in range(VALUES):
        values[other] *= scale
    values[value] = new
    return True


@kernel
def change_probability(
    m: Any, stack: Any, backups: Any, side: int, column: Any, value: Any, increase: bool
) -> None:
    prepare_change(m, stack, backups, side, column)
    if shift_probability(m.modules[side, column], value, increase):
        refresh(m, column)


@kernel
def copy_column(m: Any, stack: Any, backups: Any, side: int, column: Any, source: Any) -> None:
    prepare_change(m, stack, backups, side, column)
    _copy(source, m.modules[side, column])
    refresh(m, column)


@kernel
def copy_the_winner(m: Any, stack: np.ndarray, backups: np.ndarray) -> None:
    """SSAandCopy: run both SSAs, and make the module that earns more slowly like the other."""
    left, right = np.int64(LEFT), np.int64(RIGHT)
    _undo_failures(m, stack, backups, left)
    left_time = m.time
    _undo_failures(m, stack, backups, right)
    left_rate = _rate(m, stack, left, m.checkpoints[left])
    right_rate = _rate(m, stack, right, m.checkpoints[right])
    _push_checkpoint(m, stack, left)
    _push_checkpoint(m, stack, right)
    stack[left, m.checkpoints[left]].time = left_time  # when LEFT's story was last found sound
    if left_rate != right_rate:
        loser = right if left_rate > right_rate else left
        for column in range(COLUMNS):
            if m.differs[column]:
                copy_column(
                    m, stack, backups, loser, np.uint64(column), m.modules[1 - loser, column]
                )
