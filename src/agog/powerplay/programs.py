"""A PowerPlay domain (ours): functions given by examples, which OOPS must find programs for."""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from agog.checkpoint import Either, confirm, expect
from agog.errors import AgogError
from agog.powerplay import tokens as t
from agog.powerplay.domain import Clock, Domain, Parts
from agog.powerplay.examples import Example, contradiction, parse_tasks
from agog.powerplay.library import Library, Program
from agog.powerplay.oops import Search
from agog.powerplay.source import as_python

PROBES = ([[0], [1], [2], [3], [5]], [[[4]], [[2, 7]], [[5, 1, 3]], [[3, 8, 6, 2]]])
LEAVES = (t.X, t.ONE, t.TWO, t.NIL)
UNARY = (t.HEAD, t.TAIL)
BINARY = (t.ADD, t.SUB, t.MUL, t.DIV, t.MOD, t.CONS, t.APPEND, t.JOIN)
MAX_SEARCH = 50_000_000  # instructions for one task at one time
SPEED_UP_SEARCH = 20_000
CALL_WORK = 1000  # starting a run from Python takes about as long as this many instructions


class Programs(Domain):
    """A task is a list of [arguments, output]. The solver tries its frozen programs on it.

    An idea is an expression, whose values on fixed probes are the task; OOPS sees only those.
    Work is counted in instructions.
    """

    patience = 5e8
    least_share = 1 << 16

    def __init__(self, seed: int = 0) -> None:
        super().__init__(seed)
        self.library = Library()
        self._spent: set[Any] = set()  # ideas that give no task, or one that is solved
        self._runs: dict[tuple[str, str], tuple[Any, int]] = {}
        self._searched: set[str] = set()

    def ideas(self, solver: Parts, tasks: Sequence[Any]) -> Iterator[tuple[float, Any]]:
        named = enumerate(self._load(solver).programs)
        unary = [*UNARY, *(t.FROZEN + row for row, each in named if each.name and each.arity == 1)]
        for size in count(1):
            for tokens in _expressions(size, unary):
                for idea in ((tokens, 0), (tokens, 1)):
                    if t.X in tokens and idea not in self._spent:
                        yield size * math.log2(len(LEAVES) + len(unary) + len(BINARY)) + 1, idea

    def pose(self, solver: Parts, idea: Any, clock: Clock) -> Any:
        tokens, kind = idea
        clock.spend(CALL_WORK)
        outputs, steps = self._load(solver).run(Program([*tokens, t.END], 1), *PROBES[kind])
        clock.record(steps)
        if outputs is None or all(output == outputs[0] for output in outputs):
            self._spent.add(idea)
            return None
        task = [list(pair) for pair in zip(PROBES[kind], outputs, strict=True)]
        if self._fastest(solver, task, clock) is not None:
            self._spent.add(idea)
        return task

    def attempt(self, solver: Parts, task: Any, clock: Clock) -> float | None:
        fastest = self._fastest(solver, task, clock)
        return fastest and fastest[0]

    def improve(
        self, solver: Parts, task: Any, idea: Any, tasks: Sequence[Any], clock: Clock
    ) -> Parts | None:
        time = self.attempt(solver, task, clock)
        if time is not None and str(task) in self._searched:
            return None
        clock.spend(10 * CALL_WORK)
        library = self._load(solver)
        name = f"f{len(library.named()) + 1}"
        search = Search(library, [Example(*pair) for pair in task], (time or math.inf) - 1)
        search.advance(min(clock.left + 1, MAX_SEARCH if time is None else SPEED_UP_SEARCH), name)
        found = library.programs[-1] if search.done else None
        clock.record(search.spent)
        if found is None and time is not None:
            self._searched.add(str(task))
        return found and {name: list(found)}

    def check(self, task: Any) -> Any:
        """A user's task is a list of lines, such as ["double(2) = 4", "double(5) = 10"]."""
        if not isinstance(task, list) or not all(isinstance(line, str) for line in task):
            raise AgogError(f'a task is a list of examples, such as ["f(2) = 4"], not {task!r}')
        examples, *others = parse_tasks("\n".join(task)).values()
        if cause := "it names several functions" if others else contradiction(examples):
            raise AgogError(f"the task that begins {task[0]!r} cannot be solved: {cause}")
        return examples

    def check_stored(self, solver: Parts, task: Any, change: Parts) -> None:
        number = range(-t.MAX_NUMBER, t.MAX_NUMBER + 1)
        value = Either([number], number)
        expect(task, [([value], value)], "task")
        confirm(len({len(inputs) for inputs, _ in task}) == 1, "has a task of mixed examples")
        self.library.restore({"programs": [*solver.values(), *change.values()]})
        names = [program.name for program in self.library.programs]
        confirm(names == [f"f{row + 1}" for row in range(len(names))], "has misnamed programs")
        fits = self._fastest({**solver, **change}, task, Clock())
        confirm(fits, "has a task that its programs do not solve")

    def describe(self, solver: Parts, task: Any) -> str:
        program = Program(*solver[(self._fastest(solver, task, Clock()) or (0, ""))[1]])
        source = as_python(self._load(solver), program, isinstance(task[0][0][0], list))
        return " ".join(source.split())

    def _load(self, solver: Parts) -> Library:
        self.library.programs = [Program(*entry) for entry in solver.values()]
        return self.library

    def _fastest(self, solver: Parts, task: Any, clock: Clock) -> tuple[int, str] | None:
        """The time and name of the fastest program that fits."""
        inputs, outputs = map(list, zip(*task, strict=True))
        clock.spend(10 * len(solver))
        fits, given = [], str(inputs)
        for name, entry in solver.items():
            if entry[1] == len(inputs[0]):
                # A program calls only accepted ones, which never change, so its runs can be kept.
                if (key := (str(entry[0]), given)) not in self._runs:
                    self._runs[key] = self._load(solver).run(Program(*entry), *inputs)
                    clock.record(CALL_WORK + self._runs[key][1])
                if self._runs[key][0] == outputs:
                    fits.append((self._runs[key][1], name))
        return min(fits, default=None)


def _expressions(size: int, unary: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Every expression of this many tokens, in postfix."""
    if size == 1:
        yield from ((leaf,) for leaf in LEAVES)
        return
    for left_size in range(1, size - 1):
        for left in _expressions(left_size, unary):
            for right in _expressions(size - 1 - left_size, unary):
                yield from ((*left, *right, token) for token in BINARY)
    for inner in _expressions(size - 1, unary):
        yield from ((*inner, token) for token in unary)
