"""What PowerPlay asks of a domain. Subclass `Domain` to add one."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

# A solver is a mapping from names to parts. Parts and tasks are JSON values; parts may be arrays.
Parts = Mapping[str, Any]


class OutOfTime(Exception):
    """A candidate has used up its share of the budget."""


class Clock:
    """Counts a domain's own units of work, and ends a candidate that passes its limit."""

    def __init__(self, limit: float = math.inf) -> None:
        self.limit, self.spent = limit, 0

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def spend(self, units: int) -> None:
        """Call this before the work: what would pass the limit is neither done nor counted."""
        if units > self.left:
            raise OutOfTime
        self.spent += units

    def record(self, units: int) -> None:
        """Count work that is done already, and that was told how much was `left`."""
        self.spent += units
        self.spend(0)


class Domain:
    """A kind of task, and a solver of such tasks. Every method must be deterministic.

    Attributes:
        patience: The work after which the search for one more task gives up, by default.
        least_share: A candidate waits until its share of the budget is this much work.
    """

    patience = 1e6
    least_share = 1

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def first_solver(self) -> Parts:
        return {}

    def ideas(self, solver: Parts, tasks: Sequence[Any]) -> Iterator[tuple[float, Any]]:
        """Yield (bits, idea) for a next task, the fewest bits first. There may be no end."""
        raise NotImplementedError

    def pose(self, solver: Parts, idea: Any, clock: Clock) -> Any:
        """Return the task that an idea describes, or None if it describes none."""
        return idea

    def attempt(self, solver: Parts, task: Any, clock: Clock) -> float | None:
        """Return the time that the solver needs for the task, or None if it fails."""
        raise NotImplementedError

    def improve(
        self, solver: Parts, task: Any, idea: Any, tasks: Sequence[Any], clock: Clock
    ) -> Parts | None:
        """Return new or replaced parts that may solve the task, or do so faster; or else None.

        `idea` is None for a task of the user's. The solver itself must not be altered.
        """
        raise NotImplementedError

    def uses(self, task: Any) -> Collection[str] | None:
        """Name the parts that a task depends on, so that other changes need no recheck of it."""
        return None

    def check(self, task: Any) -> Any:
        """Return a task of the user's as this domain writes it, or raise AgogError."""
        return task

    def check_stored(self, solver: Parts, task: Any, change: Parts) -> None:
        """Raise AgogError if a file's task, and its change to this solver, cannot be right."""

    def describe(self, solver: Parts, task: Any) -> str:
        return str(task)
