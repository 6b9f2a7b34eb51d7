"""Codes a chunk's arrays, each with the model that suits it and what is known by then."""

from math import prod
from typing import Any

import numpy as np

from agog.history.chunks import DONE, FIRST, OWN_FRAME, Order
from agog.history.compress.coder import Coder
from agog.history.compress.reals import Reals
from agog.history.compress.rows import BEGINS, CARRIED, CLASSES, STEP, Context, Rows, Symbols

SLICE_BYTES = 2**20  # coded in one call
DRIVES = 8  # reals that stand for an action
SAMPLE = 2048  # values that decide an array's form

Form = tuple[str, int]


def form_of(values: np.ndarray) -> Form:
    """Choose "small" (one byte a value), "reals" or "bytes", and the bits in each unit."""
    whole = values.dtype.kind != "f"
    if whole and values.size and 0 <= values.min() <= (top := int(values.max())) < 256:
        return "small", 4 if top < 16 else 8
    if whole or values.itemsize not in (4, 8) or not values.size:
        return "bytes", 8
    rows = values.reshape(len(values), -1)[:SAMPLE]
    sample = rows.ravel()[:: rows.size // SAMPLE | 1]
    recur = len({row.tobytes() for row in rows}) < len(rows) / 4
    few = len(np.unique(sample)) < min(300, len(sample) / 2)
    return ("bytes", 8) if recur or few else ("reals", 8 * values.itemsize)


def suits(form: Any, dtype: Any) -> bool:
    """Whether `form_of` could have chosen this form for such values."""
    dtype = np.dtype(dtype)
    if dtype.kind != "f":
        return tuple(form) in (("small", 4), ("small", 8), ("bytes", 8))
    return tuple(form) in (("bytes", 8), ("reals", {4: 32, 8: 64}.get(dtype.itemsize)))


class ChunkModel:
    """Learns over all the chunks that it codes."""

    def __init__(self, coder: Coder) -> None:
        self.coder = coder
        self.models: dict[Any, Any] = {}
        self.ages = np.zeros(0, np.int64)

    def code(self, columns: dict[str, np.ndarray], forms: dict[str, Form]) -> None:
        """Encode these arrays, or decode into them."""
        envs, length = columns["flags"].shape

        def run(name: str, values: np.ndarray, context: Context) -> None:
            self._code_array(name, *forms[name], envs, values, context)

        cells = np.repeat(np.arange(envs), length)
        run("flags", columns["flags"].reshape(-1), _context(cells, STEP))
        order = Order(columns["flags"])
        if len(order.env) != len(columns["reward"]):
            raise ValueError("the flags do not fit the arrays")
        relation = np.where(order.has(FIRST), BEGINS, STEP)
        steps = _context(order.env, relation)
        for name in columns:
            if name.startswith("action"):
                run(name, columns[name], steps)
                steps = _with_action(steps, columns[name])

        own = order.has(OWN_FRAME)
        frames = Context(*(np.repeat(values, 1 + own, 0) for values in steps))
        starts = order.next_frame[own] - 1
        frames.relation[:] = STEP
        frames.relation[starts] = np.where(order.has(FIRST)[own], BEGINS, CARRIED)
        frames.cause[starts], frames.kind[starts] = 0, CLASSES
        for name in columns:
            if name.startswith("frames"):
                run(name, columns[name], frames)

        # Many tasks pay at the end, by how long they took.
        ending = (order.flags & DONE) * self._ages(order, envs)
        cause = np.where(ending, -ending, steps.cause)
        kind = np.where(ending, CLASSES, steps.kind)
        run("reward", columns["reward"], steps._replace(cause=cause, kind=kind))

    def _ages(self, order: Order, envs: int) -> np.ndarray:
        """Each step's place in its episode, from 1."""
        if len(self.ages) != envs:
            self.ages = np.zeros(envs, np.int64)
        index, first = np.arange(len(order.env)), order.has(FIRST)
        opens = first | (np.diff(order.env, prepend=-1) != 0)
        start = np.maximum.accumulate(index * opens)
        ages = 1 + index - start + self.ages[order.env] * ~first[start]
        closes = np.diff(order.env, append=-1) != 0
        self.ages[order.env[closes]] = ages[closes]
        return ages

    def _code_array(
        self, name: str, form: str, depth: int, envs: int, values: np.ndarray, context: Context
    ) -> None:
        if len(values) != len(context.env):
            raise ValueError("the flags do not fit the arrays")
        if not values.size:
            return
        coded = values.astype(np.uint8) if form == "small" else values
        shape = (*values.shape[1:], coded.itemsize)
        unit = f"i{values.itemsize}" if form == "reals" else np.uint8
        rows = coded.reshape(len(values), -1).view(unit)
        key = name, form == "reals", envs, shape
        if key not in self.models:
            stream = len(self.models)
            if form == "reals":
                self.models[key] = Reals(stream, envs, rows.shape[1], DRIVES)
            else:
                single = prod(shape) == 1
                self.models[key] = Symbols(stream, envs) if single else Rows(stream, envs, shape)
        length = max(1, SLICE_BYTES // rows[0].nbytes)
        for start in range(0, len(rows), length):
            part = slice(start, start + length)
            self.models[key].code(self.coder, rows[part], context.part(part), depth)
        if form == "small":
            values[:] = coded


def _context(env: np.ndarray, relation: Any) -> Context:
    zeros = np.zeros(len(env), np.int64)
    drive = np.zeros((len(env), DRIVES))
    return Context(env.astype(np.int64), zeros + relation, zeros, zeros.copy(), drive)


def _with_action(context: Context, values: np.ndarray) -> Context:
    """Add a part of the action to what is known."""
    values, drive = values.reshape(len(values), -1), context.drive.copy()
    if values.dtype.kind == "f":
        drive[:, : values.shape[1]] += np.nan_to_num(values[:, :DRIVES], posinf=0, neginf=0)
        return context._replace(drive=drive)
    cause = context.cause
    for column in values.T:
        cause = (cause * 1021 + column.astype(np.int64)) % 2**40
    drive[np.arange(len(drive)), cause % DRIVES] += 1
    return context._replace(cause=cause, kind=cause % CLASSES, drive=drive)
