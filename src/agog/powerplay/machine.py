"""The machine that runs OOPS's programs, and the depth-first search over their prefixes.

The stack, the call frames and all lists are cells in a heap that only grows. So a machine's whole
state is one row of registers, and undoing a prefix is dropping its row.

A value is a number times two, or a list's address plus one. Address 0 is the empty list.
"""

from typing import Any

import numpy as np

from agog.powerplay import tokens as t
from agog.powerplay.tokens import MAX_TOKENS
from agog.util.pcg import kernel

IP, STACK, FRAME, TOP, EXAMPLE, TIME, CHOICE, BOOSTS = range(8)
REGISTERS = 8
FAILED, SOLVED, NEEDS_TOKEN, PAUSED = range(4)
# A frame has four arguments, and then these.
RETURN_TO, PARENT, CALLER_STACK, DEPTH = range(4, 8)
FRAME_WORDS = 8
OUTPUT = 4  # an example is four arguments and an output
EMPTY = 1
COPIES_FRAME = -1  # the arity of programs in the frame language


@kernel
def _same(heap: np.ndarray, first: int, second: int) -> bool:
    if not first & second & 1:
        return first == second
    first, second = first - 1, second - 1
    while first and second and heap[first] == heap[second]:
        first, second = heap[first + 1], heap[second + 1]
    return first == second == 0


@kernel
def _arithmetic(token: int, a: int, b: int) -> int:
    """Returns a value, or EMPTY where there is none."""
    if token == t.MUL:
        result = a * b if abs(float(a) * b) <= t.MAX_NUMBER else t.MAX_NUMBER + 1
    elif token <= t.SUB:
        result = a + b if token == t.ADD else a - b
    elif token <= t.MOD:
        if b == 0:
            return EMPTY
        result = a // b if token == t.DIV else a % b
    elif token <= t.MAX:
        result = min(a, b) if token == t.MIN else max(a, b)
    else:
        result = int(a == b if token == t.EQUAL else a < b)
    return 2 * result if abs(result) <= t.MAX_NUMBER else EMPTY


@kernel
def execute(
    code: Any, arities: Any, heap: Any, examples: Any, r: Any, limit: float, judging: bool
) -> int:
    """Run the last program of `code` from registers `r`, over the examples that remain.

    Stops at an open token, at a fault or wrong output, or when the time would pass `limit`.
    Without `judging`, one example is run and its output is left in r[STACK].
    """
    ip, stack, frame, top, time = r[IP], r[STACK], r[FRAME], r[TOP], r[TIME]
    floor, ceiling, status = top, len(heap) - 2 * FRAME_WORDS, FAILED
    while True:
        if frame == 0:
            frame, top, ip, stack = top, top + FRAME_WORDS, len(code) - MAX_TOKENS, 0
            for word in range(OUTPUT):
                heap[frame + word] = examples[r[EXAMPLE], word]
            heap[frame + PARENT] = heap[frame + DEPTH] = 0
            if judging and arities[-1] == COPIES_FRAME:
                stack = examples[r[EXAMPLE], OUTPUT] - 1  # what is still to be emitted
        token = code[ip]
        if token == t.OPEN:
            status = NEEDS_TOKEN
            break
        if time + 1 > limit or top > ceiling:
            break
        time, ip = time + 1, ip + 1
        x, value = heap[frame], 0

        if token <= t.FIRST:
            if token == t.HALT:
                break
            if token <= t.Z:
                value = heap[frame + token - t.X]
            elif token == t.FIRST:
                if x == EMPTY or not x & 1:
                    break
                value = heap[x - 1]
            else:
                value = EMPTY if token == t.NIL else 2 * (token - t.ZERO)
        elif token <= t.TAIL:
            if stack == 0:
                break
            value = heap[stack]
            if token != t.DUP:
                if value == EMPTY or not value & 1:
                    break
                value = heap[value - 1] if token == t.HEAD else heap[value] + 1
                stack = heap[stack + 1]
        elif token <= t.END or token == t.RETURN:
            if token != t.RETURN:
                if stack == 0 or heap[stack + 1] != 0:
                    break
                value, stack = heap[stack], 0
                if token == t.BASE and x > EMPTY:
                    continue
            if heap[frame + PARENT] == 0:
                if not judging:
                    stack, status = stack if token == t.RETURN else value, SOLVED
                    break
                wanted = examples[r[EXAMPLE], OUTPUT]
                if not (stack == 0 if token == t.RETURN else _same(heap, value, wanted)):
                    break
                r[EXAMPLE] += 1
                if r[EXAMPLE] == len(examples):
                    status = SOLVED
                    break
                frame, top = 0, floor
                continue
            ip, caller_stack = heap[frame + RETURN_TO], heap[frame + CALLER_STACK]
            frame = heap[frame + PARENT]
            if token == t.RETURN:
                continue
            stack = caller_stack
        elif token <= t.IF:
            if stack == 0 or heap[stack + 1] == 0:
                break
            below = heap[stack + 1]
            a, b, stack = heap[below], heap[stack], heap[below + 1]
            if token <= t.LESS:
                value = EMPTY if (a | b) & 1 else _arithmetic(token, a >> 1, b >> 1)
                if value == EMPTY:
                    break
            elif token == t.SWAP:
                heap[top], heap[top + 1] = b, stack
                value, stack, top = a, top, top + 2
            elif token == t.IF:
                if stack == 0:
                    break
                value = b if heap[stack] == 0 or heap[stack] == EMPTY else a
                stack = heap[stack + 1]
            else:
                if not a & 1 or b & 1 != (token == t.JOIN):
                    break
                value = b
                if token != t.JOIN:
                    heap[top], heap[top + 1] = b, a - 1 if token == t.CONS else 0
                    value, top = top + 1, top + 2
                if token != t.CONS and a != EMPTY:
                    cell, start = a - 1, top
                    while cell and top <= ceiling:
                        heap[top], heap[top + 1] = heap[cell], top + 2
                        cell, top, time = heap[cell + 1], top + 2, time + 1
                    heap[top - 1], value = value - 1, start + 1
        elif token == t.BOOST:
            if stack != 0:  # elsewhere it would only multiply the spellings of each program
                break
            continue
        elif t.EMIT1 <= token <= t.MOVE:
            value = 10 * heap[frame + 1] + heap[frame + 3]
            value = value if token == t.MOVE else 2 * (token - t.EMIT1 + 1)
            if judging:
                if stack == 0 or heap[stack] != value:
                    break
                stack = heap[stack + 1]
                continue
        else:
            for word in range(FRAME_WORDS):
                heap[top + word] = heap[frame + word]
            if token in (t.SWAP_SD, t.SWAP_SS):
                other = 3 if token == t.SWAP_SD else 1
                heap[top + 2], heap[top + other] = heap[frame + other], heap[frame + 2]
                frame, top = top, top + FRAME_WORDS
                continue
            row = token - t.FROZEN if token >= t.FROZEN else (ip - 1) // MAX_TOKENS
            missing = 0
            if token == t.CALL:
                if x <= 2:
                    continue
                heap[top] = x - 2
            elif token == t.RECUR:
                if x <= EMPTY:
                    break
                heap[top] = heap[x] + 1 if x & 1 else x - 2
            else:
                missing = arities[row]
                while missing > 0 and stack:
                    missing -= 1
                    heap[top + missing], stack = heap[stack], heap[stack + 1]
            if missing > 0 or heap[frame + DEPTH] >= t.MAX_DEPTH:
                break
            heap[top + RETURN_TO], heap[top + PARENT], heap[top + CALLER_STACK] = ip, frame, stack
            heap[top + DEPTH] += 1
            frame, top, ip = top, top + FRAME_WORDS, row * MAX_TOKENS
            stack = stack if arities[row] == COPIES_FRAME else 0
            continue
        heap[top], heap[top + 1] = value, stack
        stack, top = top, top + 2
    r[IP], r[STACK], r[FRAME], r[TOP], r[TIME] = ip, stack, frame, top, time
    return status


@kernel
def explore(
    code: Any,
    arities: Any,
    heap: Any,
    examples: Any,
    choices: Any,
    shares: Any,
    rows: Any,
    budgets: Any,
    root: int,
    place: int,
    cap: float,
    quota: int,
) -> tuple[int, int, int]:
    """Go on with a depth-first search, whose open place is `place` and began at `root`.

    `rows[place]` holds the registers that await a token there, and `budgets[place]` the prefix's
    probability times the phase's budget. With b boosts in the prefix, the token `choices[b, i]`
    has the probability `shares[b, i]`, which falls with i. No run takes more than `cap` steps.
    Returns the status, the open place, and the instructions run, which are about `quota` at most.
    """
    start, spent = len(code) - MAX_TOKENS, 0
    while place >= root:
        if spent >= quota:
            return PAUSED, place, spent
        r, child = rows[place], rows[place + 1]
        choice, boosts = r[CHOICE], r[BOOSTS]
        budget = budgets[place] * shares[boosts, choice]  # a last share of 0 ends the choices
        if budget < r[TIME] + 1 or place == MAX_TOKENS - 1:
            code[start + place] = t.OPEN
            place -= 1
            continue
        r[CHOICE] += 1
        token = code[start + place] = choices[boosts, choice]
        for register in range(CHOICE):
            child[register] = r[register]
        status = execute(code, arities, heap, examples, child, min(budget, cap), np.bool_(True))
        spent += max(1, child[TIME] - r[TIME])
        if status == SOLVED:
            return SOLVED, place, spent
        if status == NEEDS_TOKEN:
            place += 1
            budgets[place], child[CHOICE] = budget, 0
            child[BOOSTS] = min(boosts + (token == t.BOOST), len(shares) - 1)
    return FAILED, place, spent
