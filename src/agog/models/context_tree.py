"""A variable-order model of sequences: context-tree weighting (Willems and others, 1995)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import Array, confirm
from agog.errors import AgogError
from agog.models.base import Categorical, Model
from agog.models.dirichlet import row_bits
from agog.settings import checked

MAX_CELLS = 2**24  # contexts × symbols. A full tree keeps counting, but adds no contexts.
MAX_LOG_ODDS = 30.0


def checked_symbols(data: Any, symbols: int) -> np.ndarray:
    """Return a sequence as int64, or raise unless it holds whole numbers below `symbols`."""
    sequence = np.asarray(data)
    whole = sequence.dtype.kind in "biu" or not sequence.size
    if sequence.ndim != 1 or not whole or ((sequence < 0) | (sequence >= symbols)).any():
        raise AgogError(f"a sequence must be a flat array of whole numbers from 0 to {symbols - 1}")
    return sequence.astype(np.int64)


class ContextTree(Model[np.ndarray]):
    """Counts what follows each context, and weighs each context against the longer ones below it.

    Args:
        symbols: The size of the alphabet.
        depth: The longest context. With 0 this is a plain Dirichlet model.
        prior: Added to every count.
    """

    saved = ("counts", "children", "log_odds", "used")

    def __init__(self, symbols: int, depth: int = 6, prior: float = 0.5) -> None:
        self.symbols = checked("symbols", symbols, int, low=1, high=MAX_CELLS)
        self.depth = checked("depth", depth, int)
        self.prior = checked("prior", prior, float, low=1e-9)
        self.counts = np.zeros((1, symbols + 1), np.uint32)  # the last column is the total
        self.children = np.zeros((1, symbols), np.int32)
        self.log_odds = np.zeros(1)  # of stopping at this context, against going deeper
        self.used = 1

    def distribution(
        self, data: np.ndarray, state: np.ndarray | None = None
    ) -> tuple[Categorical, np.ndarray]:
        before = np.zeros(0, np.int64) if state is None else state
        sequence = np.concatenate([before, checked_symbols(data, self.symbols)])
        asked = np.tile(np.arange(self.symbols), (len(data), 1))
        state = sequence[max(len(sequence) - self.depth, 0) :]
        return Categorical(self._walk(sequence, asked, learn=False)), state

    def bits(self, data: np.ndarray) -> np.ndarray:
        sequence = checked_symbols(data, self.symbols)
        return -np.log2(self._walk(sequence, sequence[:, None], learn=False)[:, 0])

    def learn(self, data: np.ndarray) -> None:
        self.code(data)

    def code(self, data: np.ndarray) -> np.ndarray:
        """Learn, and return each symbol's bits from just before it was learned.

        A decoder can learn in step, so these bits are a whole code: they include the model.
        """
        sequence = checked_symbols(data, self.symbols)
        wanted = self.used + len(sequence) * self.depth
        if wanted > len(self.counts):
            room = min(max(wanted, 2 * self.used), MAX_CELLS // self.symbols)
            self.counts, self.children, self.log_odds = (
                _with_room(table[: self.used], room)
                for table in (self.counts, self.children, self.log_odds)
            )
        return -np.log2(self._walk(sequence, sequence[:, None], learn=True)[:, 0])

    def size_bits(self) -> float:
        """One bit for each context down to where the weighting stops, and the counts there."""
        total = 0.0
        level: np.ndarray = np.flatnonzero(self.counts[:1, -1])
        while len(level):
            stops = self.log_odds[level] >= 0
            leaves = self.counts[level[stops]]
            distinct = np.count_nonzero(leaves[:, :-1], axis=1).astype(float)
            total += (
                len(level) + row_bits(leaves[:, -1].astype(float), distinct, self.symbols).sum()
            )
            below = self.children[level[~stops]]
            level = below[below > 0]
        return float(total)

    def saved_forms(self) -> dict[str, Any]:
        return {
            "counts": Array(np.uint32, None, self.symbols + 1),
            "children": Array(np.int32, None, self.symbols),
            "log_odds": Array(np.float64, None),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        children, rows = self.children, len(self.counts)
        below = (np.arange(len(children))[:, None] < children) & (children < self.used)
        whole = 0 < self.used <= rows == len(children) == len(self.log_odds)
        confirm(whole and (below | (children == 0)).all(), "is not a tree")

    def _walk(self, sequence: np.ndarray, asked: np.ndarray, learn: bool) -> np.ndarray:
        tree = self.counts, self.children, self.log_odds
        asked = np.ascontiguousarray(asked)
        found, self.used = _walk(*tree, self.used, self.depth, self.prior, sequence, asked, learn)
        return found


def _with_room(table: np.ndarray, rows: int) -> np.ndarray:
    """Unlike padding, fresh zeros take no memory until they are used, and most never are."""
    grown = np.zeros((rows, *table.shape[1:]), table.dtype)
    grown[: len(table)] = table
    return grown


@njit(cache=True, nogil=True)
def _walk(
    counts: np.ndarray,
    children: np.ndarray,
    log_odds: np.ndarray,
    used: int,
    depth: int,
    prior: float,
    sequence: np.ndarray,
    asked: np.ndarray,
    learn: bool,
) -> tuple[np.ndarray, int]:
    """Give the probability of the `asked` symbols at each of the sequence's last positions."""
    symbols, start = children.shape[1], len(sequence) - len(asked)
    found, path = np.full(asked.shape, 1 / symbols), np.zeros(depth + 1, np.int64)
    for at in range(len(asked)):
        reach, deepest = min(depth, start + at), 0
        while deepest < reach:
            node, earlier = path[deepest], sequence[start + at - deepest - 1]
            if learn and children[node, earlier] == 0 and used < len(counts):
                children[node, earlier], used = used, used + 1
            if children[node, earlier] == 0:
                break
            deepest += 1
            path[deepest] = children[node, earlier]
        for level in range(deepest, -1, -1):
            node = path[level]
            share = 1.0 if level == reach else 1 / (1 + math.exp(-log_odds[node]))
            for column in range(asked.shape[1]):
                symbol, deeper = asked[at, column], found[at, column]
                own = (counts[node, symbol] + prior) / (counts[node, symbols] + symbols * prior)
                found[at, column] = share * own + (1 - share) * deeper
            if learn:
                if level < reach:
                    moved = log_odds[node] + math.log(own / deeper)
                    log_odds[node] = min(max(moved, -MAX_LOG_ODDS), MAX_LOG_ODDS)
                counts[node, symbol] += 1
                counts[node, symbols] += 1
    return found, used
