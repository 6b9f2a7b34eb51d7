"""PowerPlay (Schmidhuber, 2013): always take on the simplest task that cannot be solved yet."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from types import MappingProxyType
from typing import Any

import numpy as np

from agog.checkpoint import Either, Stateful, expect
from agog.errors import AgogError
from agog.powerplay.domain import Clock, Domain, OutOfTime, Parts

FORMAT = "powerplay", 1
WISH_BITS = 1.0  # the user's tasks together get half of each budget
STEP = {
    "task": object,
    "change": {},
    "before": Either(None, float),
    "after": float,
    "spent": float,
    "invented": bool,
}


class PowerPlay(Stateful):
    """Grows a solver, one task at a time, without ever forgetting.

    Args:
        domain: The kind of task.
        wishes: Tasks of the user's, which compete with the invented ones.

    Attributes:
        steps: For each acceptance: the `task`, the `change` to the solver, the time that the task
            took `before` (None if it was unsolved) and `after`, the work `spent` to find and
            verify the pair, and whether the task was `invented`.
        tasks: The distinct tasks accepted so far.
        spent: All the work done.
    """

    saved = ("steps", "spent")

    def __init__(self, domain: Domain, wishes: Sequence[Any] = ()) -> None:
        self.domain, self.wishes = domain, [_plain(domain.check(task)) for task in wishes]
        self.solver = _frozen(domain.first_solver())
        self.steps: list[dict[str, Any]] = []
        self.tasks: list[Any] = []
        self.times: list[float] = []
        self.spent = 0

    def restore(self, state: Any) -> None:
        expect(state, {"steps": [STEP], "spent": float})
        self.spent = state["spent"]
        for step in state["steps"]:
            self.domain.check_stored(self.solver, step["task"], step["change"])
            self._accept(step)

    def run(self, steps: int, patience: float | None = None) -> "PowerPlay":
        """Go on until there are this many acceptances, or the search for one gives up."""
        while len(self.steps) < steps and self.advance(patience):
            pass
        return self

    def advance(self, patience: float | None = None, stop: Callable[[], bool] = bool) -> bool:
        """Find and accept one pair of a task and a change. Returns false if the search gave up.

        A candidate of b bits gets 2^-b of a budget that doubles, for its verification too.
        """
        start = self.spent
        give_up = start + (self.domain.patience if patience is None else patience)
        ideas = self.domain.ideas(self.solver, self.tasks)
        wishes = self.open_wishes()
        wish_bits = WISH_BITS + np.log2(max(len(wishes), 1))
        waiting = [(wish_bits, None, task) for task in wishes]
        upcoming = next(ideas, None)
        for budget_bits in count():
            while upcoming is not None and upcoming[0] <= budget_bits:
                waiting.append((upcoming[0] + WISH_BITS * bool(wishes), upcoming[1], None))
                upcoming = next(ideas, None)
            if not waiting and upcoming is None:
                break
            unfinished = []
            for candidate in waiting:
                if self.spent >= give_up or stop():
                    return False
                bits, idea, task = candidate
                try:
                    share = self.domain.least_share * 2.0 ** min(budget_bits - bits, 62)
                    if self.try_pair(idea, task, min(share, give_up - self.spent + 1)):
                        self.steps[-1]["spent"] = self.spent - start
                        return True
                except OutOfTime:
                    unfinished.append(candidate)
            waiting = unfinished
        return False

    def try_pair(self, idea: Any, task: Any, allowance: float) -> bool:
        """Try an idea, or else a given task. Says if it was accepted, or raises OutOfTime."""
        clock = Clock(allowance)
        try:
            clock.spend(1)
            step = self._verified(idea, task, clock)
        finally:
            self.spent += clock.spent
        if step is not None:
            self._accept(step | {"spent": clock.spent})
        return step is not None

    def open_wishes(self) -> list[Any]:
        """The user's tasks that are neither accepted nor solved along the way."""
        others = (task for task in self.wishes if task not in self.tasks)
        return [task for task in others if self.domain.attempt(self.solver, task, Clock()) is None]

    def solvers(self) -> Iterator[Parts]:
        """The first solver, and then the one after each acceptance."""
        yield (solver := self.domain.first_solver())
        for step in self.steps:
            yield (solver := {**solver, **step["change"]})

    def replay(self, thorough: bool = True) -> int:
        """Count the acceptances for which the stored solvers confirm all three conditions.

        They are: the old solver fails the task or is slower; the new one solves it; and the new one
        is no slower on any earlier task. Unless `thorough`, the last solver alone answers for that.
        """
        solvers, confirmed = self.solvers(), 0
        old = next(solvers)
        for number, (step, new) in enumerate(zip(self.steps, solvers, strict=True)):
            pairs = [(new, each) for each in self.steps[:number]] if thorough else []
            pairs += [(new, step), (self.solver, step)]
            kept = all(self._time(s, each["task"], Clock()) <= each["after"] for s, each in pairs)
            confirmed += kept and self._time(old, step["task"], Clock()) > step["after"]
            old = new
        return confirmed

    def _time(self, solver: Parts, task: Any, clock: Clock) -> float:
        time = self.domain.attempt(solver, task, clock)
        return np.inf if time is None else float(time)

    def _verified(self, idea: Any, task: Any, clock: Clock) -> dict[str, Any] | None:
        invented = task is None
        if invented and (task := _plain(self.domain.pose(self.solver, idea, clock))) is None:
            return None
        before = self._time(self.solver, task, clock)
        if before < np.inf and task not in self.tasks:
            return None  # what the solver gets right by generalising is not new
        change = self.domain.improve(self.solver, task, idea, self.tasks, clock)
        if change is None:
            return None
        new = _frozen({**self.solver, **change})
        if not (after := self._time(new, task, clock)) < before:
            return None
        for earlier, time in zip(self.tasks, self.times, strict=True):
            used = self.domain.uses(earlier)
            affected = used is None or not change.keys().isdisjoint(used)
            if affected and self._time(new, earlier, clock) > time:
                return None
        times = {"before": None if before == np.inf else before, "after": after}
        return {"task": task, "change": dict(change), **times, "invented": invented}

    def _accept(self, step: dict[str, Any]) -> None:
        self.steps.append(step)
        self.solver = _frozen({**self.solver, **step["change"]})
        if step["before"] is None:
            self.tasks.append(step["task"])
            self.times.append(step["after"])
        else:
            self.times[self.tasks.index(step["task"])] = step["after"]


def _frozen(solver: Parts) -> Parts:
    for part in solver.values():
        if isinstance(part, np.ndarray):
            part.flags.writeable = False
    return MappingProxyType(dict(solver))


def _plain(task: Any) -> Any:
    """A task as it will come back from a file, where tuples turn into lists."""
    try:
        return json.loads(json.dumps(task))
    except TypeError as error:
        raise AgogError(
            f"a task must be made of numbers, text, lists and dicts: {error}"
        ) from error
