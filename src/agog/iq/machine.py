"""The reference machine of AIQ (Legg and Veness, 2011), whose programs are environments."""

from typing import Any

import numpy as np

from agog.errors import AgogError
from agog.util.pcg import below, kernel

SYMBOLS = 5
MID = SYMBOLS // 2
TAPE = 100_000
HISTORY = 24
MAX_INSTRUCTIONS = 1000  # in one interaction; also the longest program
ALPHABET = "<>+-%[],."
LEFT, RIGHT, UP, DOWN, RANDOM, OPEN, CLOSE, READ, WRITE, END = range(10)
OVERRUN = -1

MACHINE = np.dtype(
    [
        ("code", "u1", MAX_INSTRUCTIONS + 1),
        ("partner", "u2", MAX_INSTRUCTIONS),  # of each bracket
        ("tape", "u1", TAPE),
        ("pointer", "i8"),
        ("outputs", "i8", 2),
        ("actions", "u1", 32),  # a ring
        ("steps", "i8"),
        ("dice", "u8", 1),
    ],
    align=True,
)
_CODES = bytes.maketrans(ALPHABET.encode(), bytes(range(len(ALPHABET))))


def new_machine() -> np.ndarray:
    return np.zeros(1, MACHINE)


def load(machine: np.ndarray, program: str) -> None:
    fits = len(program) <= MAX_INSTRUCTIONS and not program.strip(ALPHABET)
    if not (fits and _load(machine, np.frombuffer(program.encode().translate(_CODES), np.uint8))):
        raise AgogError(
            f"a program is at most {MAX_INSTRUCTIONS:,} of {ALPHABET} with matching brackets, "
            f"not {program[:60]!r}"
        )


def checked_action(action: Any) -> int:
    if not (hasattr(action, "__index__") and 0 <= action < SYMBOLS):
        raise AgogError(f"the action {action!r} is not a whole number from 0 to {SYMBOLS - 1}")
    return int(action)


@kernel
def _load(machine: Any, code: Any) -> bool:
    m, opened = machine[0], -1
    for at in range(len(code)):
        m.code[at] = code[at]
        if code[at] == OPEN:  # until it is closed, a bracket points to the one around it
            m.partner[at], opened = opened + 1, at
        elif code[at] == CLOSE:
            if opened < 0:
                return False
            outer = m.partner[opened] - 1
            m.partner[at], m.partner[opened], opened = opened, at, outer
    m.code[len(code)] = END
    return opened < 0


@kernel
def restart(machine: Any, seed: int) -> None:
    m = machine[0]
    for cell in range(TAPE):
        m.tape[cell] = MID
    for slot in range(len(m.actions)):
        m.actions[slot] = MID
    m.pointer, m.steps, m.outputs[0], m.outputs[1], m.dice[0] = 0, 0, MID, MID, seed


@kernel
def reward_of(outcome: int) -> float:
    return 100 * (outcome // SYMBOLS - MID) / MID


@kernel
def interact(machine: Any, action: int) -> int:
    """Run the program once. Returns the reward's symbol × SYMBOLS + the observation, or OVERRUN."""
    m = machine[0]
    m.steps += 1
    m.actions[m.steps & 31] = action
    at, reads, writes, pointer = np.uint64(0), 0, 0, m.pointer
    for _ in range(MAX_INSTRUCTIONS):
        instruction, here = m.code[at], np.uint64(pointer)
        if instruction == LEFT:
            pointer = pointer - 1 if pointer else TAPE - 1
        elif instruction == RIGHT:
            pointer = pointer + 1 if pointer < TAPE - 1 else 0
        elif instruction == UP:
            m.tape[here] = m.tape[here] + 1 if m.tape[here] < SYMBOLS - 1 else 0
        elif instruction == DOWN:
            m.tape[here] = m.tape[here] - 1 if m.tape[here] else SYMBOLS - 1
        elif instruction == RANDOM:
            m.tape[here] = below(m.dice, np.int64(SYMBOLS))
        elif instruction == READ:
            m.tape[here] = m.actions[(m.steps - reads) & 31] if reads < HISTORY else MID
            reads += 1
        elif instruction == WRITE:
            m.outputs[writes] = m.tape[here]
            writes += 1
        elif instruction != END and (m.tape[here] == MID) == (instruction == OPEN):
            at = np.uint64(m.partner[at])
        if instruction == END or writes == 2:
            m.pointer = pointer
            return m.outputs[0] * SYMBOLS + m.outputs[1]
        at += np.uint64(1)
    return OVERRUN
