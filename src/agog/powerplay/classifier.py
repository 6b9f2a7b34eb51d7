"""A PowerPlay domain (ours): a small network labels points of the unit square."""

from collections.abc import Iterator, Sequence
from itertools import count, product
from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import Array, expect
from agog.errors import AgogError
from agog.powerplay.domain import Clock, Domain, Parts

HIDDEN = 64
MARGIN = 0.25  # training goes on until every point is this far on its own side
RATE = 0.03
MAX_EPOCHS = 20_000


class Classifier(Domain):
    """A task is [x, y, label]. Invented points are dyadic, and coarser ones cost fewer bits.

    Work is counted in passes of one point through the network.
    """

    patience = 2e7
    least_share = 64

    def first_solver(self) -> Parts:
        # Each row is a hidden unit: two input weights, a bias, and its output weight.
        rng = np.random.default_rng(self.seed)
        slopes, creases = rng.normal(0, 3, (HIDDEN, 2)), rng.random((HIDDEN, 2))
        biases = -(slopes * creases).sum(1)
        return {"weights": np.column_stack([slopes, biases, rng.normal(0, 0.05, HIDDEN)])}

    def ideas(self, solver: Parts, tasks: Sequence[Any]) -> Iterator[tuple[float, Any]]:
        taken = {(x, y) for x, y, _ in tasks}  # to relabel these could never succeed
        for level in count():
            side = 2**level
            for i, j, label in product(range(side + 1), range(side + 1), (0, 1)):
                if (level == 0 or (i | j) & 1) and (i / side, j / side) not in taken:
                    yield 3 * level + 4, [i / side, j / side, label]

    def attempt(self, solver: Parts, task: Any, clock: Clock) -> float | None:
        clock.spend(1)
        return 1 if (output(solver["weights"], task[0], task[1]) > 0) == task[2] else None

    def improve(
        self, solver: Parts, task: Any, idea: Any, tasks: Sequence[Any], clock: Clock
    ) -> Parts | None:
        if any(task[:2] == earlier[:2] for earlier in tasks):
            return None
        weights, points = solver["weights"].copy(), np.array([*tasks, task], float)
        epochs = _train(weights, points, int(min(MAX_EPOCHS, clock.left // len(points))))
        clock.record(len(points) * epochs)
        return {"weights": weights}

    def check(self, task: Any) -> Any:
        numbers = isinstance(task, list | tuple) and all(isinstance(n, int | float) for n in task)
        if not (numbers and len(task) == 3 and all(0 <= n <= 1 for n in task) and task[2] % 1 == 0):
            raise AgogError(f"a task is [x, y, 0 or 1], with x and y from 0 to 1, not {task!r}")
        return task

    def check_stored(self, solver: Parts, task: Any, change: Parts) -> None:
        expect(task, (float, float, float), "task")
        expect(change, {"weights": Array(np.float64, HIDDEN, 4)}, "change")

    def describe(self, solver: Parts, task: Any) -> str:
        return "({:g}, {:g}) is {:g}".format(*task)


@njit(cache=True)
def output(weights: np.ndarray, x: float, y: float) -> float:
    total = 0.0
    for unit in range(len(weights)):
        level = weights[unit, 0] * x + weights[unit, 1] * y + weights[unit, 2]
        total += weights[unit, 3] * max(level, 0.0)
    return total


@njit(cache=True)
def _train(weights: np.ndarray, points: np.ndarray, max_epochs: int) -> int:
    """Adam on the hinge loss. Returns the epochs used, or one more than allowed if it ran out."""
    gradient, momentum, power = np.zeros((3, *weights.shape))
    for epoch in range(1, max_epochs + 1):
        gradient[:] = 0
        fitted = True
        for point in range(len(points)):
            x, y, sign = points[point, 0], points[point, 1], 2 * points[point, 2] - 1
            margin = sign * output(weights, x, y)
            fitted &= margin >= MARGIN
            for unit in range(len(weights) if margin < 1 else 0):
                level = weights[unit, 0] * x + weights[unit, 1] * y + weights[unit, 2]
                if level > 0:
                    pull = sign * weights[unit, 3]
                    for index, slope in enumerate((pull * x, pull * y, pull, sign * level)):
                        gradient[unit, index] += slope
        if fitted:
            return epoch
        for at in np.ndindex(weights.shape):
            momentum[at] += 0.1 * (gradient[at] - momentum[at])
            power[at] += max(0.01, 1 / epoch) * (gradient[at] ** 2 - power[at])
            weights[at] += RATE * momentum[at] / (np.sqrt(power[at]) + 1e-8)
    return max_epochs + 1
