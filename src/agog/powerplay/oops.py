"""The Optimal Ordered Problem Solver (Schmidhuber, 2004)."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agog.checkpoint import Either, Stateful, confirm, expect, within
from agog.errors import AgogError
from agog.powerplay import machine
from agog.powerplay import tokens as t
from agog.powerplay.examples import Example, contradiction
from agog.powerplay.library import Library, Program

FORMAT = "solve", 2
STRETCH = 5_000_000  # instructions between chances to stop


class Search(Stateful):
    """Solves one task's examples in order, freezing each new solution into the library.

    For the next example, it spends T/2 on extensions of the latest solution and T/2 on fresh
    programs, which must solve all the examples so far; then it doubles T.

    Attributes:
        solved: How many of the examples `latest` solves.
        allowance: T.
        spent: The instructions run.
    """

    saved = ("solved", "latest", "allowance", "fresh", "spent")

    def __init__(
        self, library: Library, examples: Sequence[Example], cap: float = math.inf
    ) -> None:
        """No program may take more than `cap` steps in a test."""
        self.library, self.arity, self.cap = library, len(examples[0].inputs), float(cap)
        self.heap = np.zeros(t.HEAP_WORDS, np.int64)
        self.examples, self.floor = library.lay_out(examples, self.heap)
        self.rows = np.zeros((t.MAX_TOKENS + 1, machine.REGISTERS), np.int64)
        self.budgets = np.zeros(t.MAX_TOKENS + 1)
        self.latest: list[int] = []
        self.solved = self.spent = 0
        self.allowance, self.fresh = 2.0, True
        self.place: int | None = None  # None before a half of T begins
        self._prepare()

    @property
    def done(self) -> bool:
        return self.solved == len(self.examples)

    def advance(self, instructions: float, name: str | None = None) -> None:
        """Search until done, or for about this many instructions. The solution gets the `name`."""
        until = self.spent + instructions
        while not self.done and self.spent < until:
            self.step(int(min(until - self.spent + 1, 2**62)), name)

    def step(self, quota: int, name: str | None = None) -> None:
        """Go on with the present half of T, for about `quota` instructions at most."""
        status = self._explore(quota)
        if status == machine.SOLVED:
            self._freeze(name)
        elif status == machine.FAILED:
            self.allowance *= 2 if self.fresh else 1
            self.fresh, self.place = not (self.fresh and self.latest), None

    def _prepare(self) -> None:
        self.code, self.arities = self.library.assemble(Program([], self.arity), t.OPEN)
        self.chances = self.library.chances(self.arity)

    def _explore(self, quota: int) -> int:
        prefix = [] if self.fresh else self.latest
        # The newest example is the likeliest to expose a program, so it comes first.
        examples = self.examples[0 if self.fresh else self.solved : self.solved + 1][::-1].copy()
        world = self.code, self.arities, self.heap, examples
        if self.place is None:
            self.code[-t.MAX_TOKENS :] = [*prefix, *[t.OPEN] * (t.MAX_TOKENS - len(prefix))]
            self.place = len(prefix)
            registers, self.budgets[self.place] = self.rows[self.place], self.allowance / 2
            registers[:], registers[machine.TOP] = 0, self.floor
            registers[machine.BOOSTS] = min(prefix.count(t.BOOST), len(self.chances[0]) - 1)
            status = machine.execute(*world, registers, min(self.allowance / 2, self.cap), True)
            self.spent += int(registers[machine.TIME]) + 1
            if status != machine.NEEDS_TOKEN:
                return status
        where = self.rows, self.budgets, len(prefix), self.place
        status, self.place, spent = machine.explore(*world, *self.chances, *where, self.cap, quota)
        self.spent += spent
        return status

    def _freeze(self, name: str | None) -> None:
        tokens = [token for token in self.code[-t.MAX_TOKENS :].tolist() if token != t.OPEN]
        self.solved += 1
        if tokens != self.latest or self.done:
            self.library.programs.append(Program(tokens, self.arity, name if self.done else None))
            self._prepare()
        self.latest, self.allowance, self.fresh, self.place = tokens, 2.0, False, None

    def saved_forms(self) -> dict[str, Any]:
        return {"solved": range(len(self.examples)), "latest": [int]}

    def state(self) -> dict[str, Any]:
        return super().state() | {"place": self.place, "rows": self.rows}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Walk down to the open place again, so that no address ever comes from a file."""
        super().restore(state)
        self.library.check_tokens(self.latest)
        confirm(self.allowance >= 2, "has no allowance")
        expect(state, {"place": Either(None, range(t.MAX_TOKENS))})
        if state["place"] is None:
            return
        spent, choices = self.spent, state["rows"][:, machine.CHOICE].tolist()
        expect(choices, [range(self.chances[0].shape[1])], "rows")
        status = self._explore(0)
        for place in range(self.place or 0, state["place"]):
            on_course = status == machine.PAUSED and self.place == place and choices[place]
            confirm(on_course, "holds a search that its choices do not lead to")
            self.rows[place, machine.CHOICE] = choices[place] - 1
            status = self._explore(1)
        arrived = status == machine.PAUSED and self.place == state["place"]
        confirm(arrived, "holds a search that its choices do not lead to")
        self.rows[self.place, machine.CHOICE], self.spent = choices[state["place"]], spent


class Solver(Stateful):
    """Solves named tasks in order. Each solution becomes a token for the tasks after it.

    Args:
        tasks: Each task's examples, the easiest first.
        language: "stack" or "frames".

    Attributes:
        solutions: The row in the library of each task that is solved.
        spent: The instructions run for each task.
        obstacle: Why the current task cannot be solved, if that is known without a search.
    """

    saved = ("library", "spent")

    def __init__(self, tasks: Mapping[str, Sequence[Example]], language: str = "stack") -> None:
        self.tasks = {name: [Example(*each) for each in task] for name, task in tasks.items()}
        self.library = Library(language)
        for name, examples in self.tasks.items():
            if language == "frames" and not all(map(_fits_frames, examples)):
                raise AgogError(f"in the frames language, {name} must turn one number into a list")
        self.solutions: dict[str, int] = {}
        self.spent: dict[str, int] = {}
        self.search: Search | None = None
        self.obstacle: str | None = None

    @property
    def current(self) -> str | None:
        """The first task that is not solved."""
        return next((name for name in self.tasks if name not in self.solutions), None)

    def advance(self, budget: float = math.inf) -> bool:
        """Search for a moment. Returns false once all is solved or a task has used its budget."""
        if (name := self.current) is None:
            return False
        if self.search is None:
            if obstacle := contradiction(self.tasks[name]):
                self.obstacle = obstacle
                return False
            self.search = Search(self.library, self.tasks[name])
        self.search.advance(min(STRETCH, budget - self.search.spent), name)
        self.spent[name] = self.search.spent
        if not self.search.done:
            return self.search.spent < budget
        self.solutions[name], self.search = len(self.library.programs) - 1, None
        return True

    def solve(self, budget: float = 1e9) -> "Solver":
        """Go on until all is solved, or a task has used `budget` instructions."""
        while self.advance(budget):
            pass
        return self

    def __call__(self, name: str, *arguments: Any) -> Any:
        """Run a solved task's program. Returns None at a fault."""
        outputs, _ = self.library.run(self.library.programs[self.solutions[name]], arguments)
        return outputs and outputs[0]

    def saved_forms(self) -> dict[str, Any]:
        return {"spent": {str: int}}

    def state(self) -> dict[str, Any]:
        search = self.search and {"task": self._current_as_text(), **self.search.state()}
        return super().state() | {"search": search}

    def restore(self, state: Mapping[str, Any]) -> None:
        """The tasks may have been edited: a solution counts only if it fits today's examples."""
        super().restore(state)
        for name, row in self.library.named().items():
            inputs, outputs = zip(*self.tasks.get(name, [([], None)]), strict=True)
            program = self.library.programs[row]
            fits = len(inputs[0]) == program.arity
            if fits and self.library.run(program, *inputs)[0] == list(outputs):
                self.solutions[name] = row
        if state["search"] and state["search"]["task"] == self._current_as_text():
            self.search = Search(self.library, self.tasks[str(self.current)])
            with within("search"):
                self.search.restore(state["search"])

    def _current_as_text(self) -> str:
        return str([self.current, *map(tuple, self.tasks.get(str(self.current), []))])


def _fits_frames(example: Example) -> bool:
    return [*map(type, example.inputs), type(example.output)] == [int, list]
