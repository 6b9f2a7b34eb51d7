"""What one more count does to a Dirichlet model: the arithmetic of 1995 and 2006, in tables."""

import math
from typing import Any, ClassVar

import numpy as np
from numba import njit

from agog.checkpoint import Array
from agog.models.dirichlet import (
    DISTINCT,
    LOG_SUM,
    TOTAL,
    DirichletModel,
    row_bits,
    summarise,
)
from agog.rewards.base import Context
from agog.rewards.classic.forms import TableReward, places
from agog.steps import Steps

KL, ENTROPY, PROBABILITY, COMPRESSION = range(4)


@njit(inline="always")
def count_outcome(
    summaries: np.ndarray, pair: int, seen: float, outcomes: int, prior: float, measure: int
) -> float:
    """Add an outcome, `seen` times before, to a pair's summary, and return its pay.

    KL and ENTROPY are in nats, PROBABILITY is Σ|p_new − p_old|, and COMPRESSION is in bits.
    """
    total, distinct = summaries[pair, TOTAL], summaries[pair, DISTINCT]
    log_sum = summaries[pair, LOG_SUM]
    summarise(summaries, pair, seen, prior / outcomes)
    weight, mass = seen + prior / outcomes, total + prior
    if mass == 0:  # without a prior, an untried pair gives every outcome 0
        return 1.0 if measure == PROBABILITY else 0.0
    if measure == PROBABILITY:
        return 2 * (mass - weight) / (mass * (mass + 1))
    if measure == ENTROPY:
        # H = ln A − Σ α ln α / A
        start = prior * math.log(prior / outcomes) if prior else 0.0
        new, old = (start + summaries[pair, LOG_SUM]) / (mass + 1), (start + log_sum) / mass
        return abs(math.log1p(1 / mass) - new + old)
    rise, dilution = math.log1p(1 / weight), math.log1p(1 / mass)
    if measure == KL:
        return (weight + 1) / (mass + 1) * rise - dilution
    # Old and new counts both code all of this pair's history, the new step included.
    saving = ((seen + 1) * rise - (total + 1) * dilution) / math.log(2)
    size = row_bits(total, distinct, outcomes) if total else 0.0
    return saving - (row_bits(total + 1, summaries[pair, DISTINCT], outcomes) - size)


class CountingTable(TableReward):
    """Pays for the effect of each step on a `DirichletModel`."""

    saved: ClassVar[tuple[str, ...]] = ("model", "lately")

    def __init__(self, context: Context, measure: int) -> None:
        super().__init__(context)
        self.model, self.measure = DirichletModel(self.numbering, self.settings.prior), measure
        self.lately: list[np.ndarray] = []  # the cells counted since the last `learn`

    def rehearse(self, steps: Steps, together: bool) -> np.ndarray:
        return self.count(steps, together)[0]

    def count(self, steps: Steps, together: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the valid steps' pay, and the operations that each adds to coding the history.

        The operations are [step, 2]: to code the step itself, and then what its count adds.
        """
        model, states = self.model, self.numbering.states
        visited = self._cells(steps)[steps.valid]
        rows, row_of = places(visited // states, together)
        cells, cell_of = places(visited, together)
        copies = model.summaries[rows], model.counts.ravel()[cells]
        return _count_all(*copies, row_of, cell_of, states, model.prior, self.measure)

    def remember(self, steps: Steps) -> None:
        self.model.learn(steps)
        self.lately.append(self._cells(steps)[steps.valid])

    def bits(self, steps: Steps) -> np.ndarray:
        """Under the counts as they stood at the last `learn`, so that each update has a saving."""
        model, states, cells = self.model, self.numbering.states, self._cells(steps)
        lately, first = (
            np.sort(np.concatenate([cells[:0, 0], *self.lately])),
            cells - cells % states,
        )
        edges = np.searchsorted(lately, [cells, cells + 1, first, first + states])
        seen = model.counts.ravel()[cells] - (edges[1] - edges[0])
        total = model.summaries[cells // states, TOTAL] - (edges[3] - edges[2])
        prior = model.prior or 1.0  # without one, a new outcome has no code
        return np.log2((total + prior) / (seen + prior / states))

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        self.lately = []
        return {}

    def saved_forms(self) -> dict[str, Any]:
        return {"lately": [Array(np.int64, None)]}

    def _cells(self, steps: Steps) -> np.ndarray:
        return self.numbering.pair(steps) * self.numbering.states + self.model.outcomes(steps)


@njit(cache=True, nogil=True)
def _count_all(
    summaries: np.ndarray,
    counts: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
    outcomes: int,
    prior: float,
    measure: int,
) -> tuple[np.ndarray, np.ndarray]:
    intrinsic, work = np.empty(len(rows)), np.empty((len(rows), 2))
    for at in range(len(rows)):
        row, seen = rows[at], counts[cells[at]]
        intrinsic[at] = count_outcome(summaries, row, seen, outcomes, prior, measure)
        counts[cells[at]] += 1
        # Coding a step searches the outcomes that its pair has had, and then stops.
        work[at, 0] = 1 + summaries[row, DISTINCT] - (seen == 0)
        work[at, 1] = summaries[row, TOTAL] * (seen == 0)
    return intrinsic, work
