"""The frozen programs, and the probabilities that they give the tokens."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agog.checkpoint import Either, Stateful, confirm, expect
from agog.errors import AgogError
from agog.powerplay import machine
from agog.powerplay import tokens as t
from agog.powerplay.examples import Example, Value
from agog.settings import checked

WEIGHTS = {t.END: 8, t.BOOST: 4}  # the rest have 1
BOOST_WEIGHT = 8
MAX_BOOSTS = 4
PEGS = (1, 2, 3)  # source, spare and destination


class Program(NamedTuple):
    """`name` is None for a solution of only the first examples of a task."""

    tokens: list[int]
    arity: int
    name: str | None = None


class Library(Stateful):
    """Programs in the order of their freezing. None is ever changed or removed."""

    saved = ("programs",)

    def __init__(self, language: str = "stack") -> None:
        self.language = checked("language", language, str, choices=t.LANGUAGES)
        self.programs: list[Program] = []
        self._heap = np.zeros(t.HEAP_WORDS, np.int64)

    def state(self) -> dict[str, Any]:
        return {"programs": [list(program) for program in self.programs]}

    def restore(self, state: Any) -> None:
        entry = [int], range(1, t.MAX_ARGUMENTS + 1), Either(None, str)
        expect(state, {"programs": [entry]})
        self.programs = []
        for tokens, arity, name in state["programs"]:
            self.check_tokens(tokens)
            self.programs.append(Program(tokens, arity, name))

    def check_tokens(self, tokens: Sequence[int]) -> None:
        """Raise unless these are of the language, and call only programs that are frozen."""
        own = range(t.EMIT1, t.RETURN + 1) if self.language == "frames" else range(t.EMIT1)
        calls = range(t.FROZEN, t.FROZEN + len(self.programs))
        known = all(token in own or token in calls or token == t.HALT for token in tokens)
        confirm(known and len(tokens) < t.MAX_TOKENS, "holds a program that no search can find")

    def named(self) -> dict[str, int]:
        """The row of each task's solution."""
        return {each.name: row for row, each in enumerate(self.programs) if each.name is not None}

    def words(self, tokens: Sequence[int]) -> str:
        def word(token: int) -> str:
            if token < t.FROZEN:
                return t.WORDS[token]
            return (
                "FROZEN" if self.language == "frames" else str(self.programs[token - t.FROZEN].name)
            )

        return " ".join(map(word, tokens))

    def chances(self, arity: int) -> tuple[np.ndarray, np.ndarray]:
        """For each number of boosts, the tokens from the likeliest down and their probabilities."""
        rows = list(self.named().values())
        if self.language == "frames":
            frozen = t.FROZEN + len(self.programs) - 1 if self.programs else t.HALT
            tokens, boosted = [*range(t.EMIT1, t.RETURN + 1), frozen], []
        else:
            tokens = [*range(t.X, t.X + arity), *range(t.ZERO, t.BOOST + bool(rows))]
            tokens += [t.FROZEN + row for row in reversed(rows)]
            boosted = self.programs[max(rows)].tokens if rows else []
        extra = [BOOST_WEIGHT * (token in boosted and token != t.BOOST) for token in tokens]
        weights = np.outer(range(MAX_BOOSTS + 1), [*extra, 0]).astype(float)
        weights[:, :-1] += [WEIGHTS.get(token, 1) for token in tokens]
        order = np.argsort(-weights, axis=1, kind="stable")
        shares = np.take_along_axis(weights, order, 1) / weights.sum(1, keepdims=True)
        return np.array([*tokens, t.HALT])[order], shares

    def assemble(self, last: Program, filler: int = t.HALT) -> tuple[np.ndarray, np.ndarray]:
        """The code and arities of every program, and then of `last`."""
        programs = [*self.programs, last]
        code = np.full((len(programs), t.MAX_TOKENS), t.HALT)
        code[-1] = filler
        for row, program in zip(code, programs, strict=True):
            row[: len(program.tokens)] = program.tokens
        arities = np.array([program.arity for program in programs])
        if self.language == "frames":
            arities[:] = machine.COPIES_FRAME
        return code.ravel(), arities

    def lay_out(self, examples: Sequence[Example], heap: np.ndarray) -> tuple[np.ndarray, int]:
        """Write the examples' lists into `heap`. Returns their values and the first free word."""
        top = 2

        def encode(value: Value) -> int:
            nonlocal top
            if isinstance(value, int):
                return 2 * value
            start, top = top, top + 2 * len(value)
            if top > len(heap) // 2:
                raise AgogError(f"a task's lists hold more than {len(heap) // 4:,} numbers in all")
            if not value:
                return machine.EMPTY
            heap[start:top:2] = 2 * np.array(value)
            heap[start + 1 : top : 2] = [*range(start + 2, top, 2), 0]
            return start + 1

        rows = [
            [*map(encode, [*inputs, *PEGS][: machine.OUTPUT]), encode(output)]
            for inputs, output in examples
        ]
        return np.array(rows), top

    def run(self, program: Program, *inputs: Sequence[Value]) -> tuple[list[Value] | None, int]:
        """Return the outputs for these lists of arguments, or None at a fault, and the steps."""
        code, heap, outputs, steps = self.assemble(program), self._heap, [], 0
        for arguments in inputs:
            registers = np.zeros(machine.REGISTERS, np.int64)
            example, registers[machine.TOP] = self.lay_out([Example(list(arguments), 0)], heap)
            status = machine.execute(*code, heap, example, registers, float(len(heap)), False)
            steps += int(registers[machine.TIME])
            if status != machine.SOLVED:
                return None, steps
            outputs.append(self._decode(int(registers[machine.STACK])))
        return outputs, steps

    def _decode(self, value: int) -> Value:
        emitted = self.language == "frames"
        if not (emitted or value & 1):
            return value >> 1
        cell, numbers = value & ~1, []
        while cell:
            numbers.append(int(self._heap[cell]) >> 1)
            cell = int(self._heap[cell + 1])
        return numbers[::-1] if emitted else numbers
