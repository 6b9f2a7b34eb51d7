"""History compression (Schmidhuber, 1992): each level sees only the surprises of the one below."""

import math
from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import Array
from agog.models.base import Categorical, Model
from agog.models.context_tree import checked_symbols
from agog.models.weight_code import coded
from agog.settings import checked

EXPECTED = 0.95  # a symbol with less probability than this is a surprise
FILL_IN = -1  # in a sequence, stands for whatever the lowest level expects
WEIGHT_STEP = 1 / 64


# Each level's last few steps, newest first: hidden states, symbols, and the gaps before them.
Trace = list[np.ndarray]


class Chunker(Model[np.ndarray]):
    """A stack of small recurrent nets, trained online with gradients cut after `span` steps.

    A level steps only on the symbols that surprised the level below, so it bridges long lags. Each
    level also learns to reconstruct the state of the one above, and so comes to remember what
    that one does. Predictions are the lowest level's. With one level this is a plain net.
    """

    saved = ("weights", "trace", "first_weights")

    def __init__(
        self,
        symbols: int,
        rng: np.random.Generator,
        levels: int = 2,
        width: int = 32,
        span: int = 3,
        rate: float = 0.005,
    ) -> None:
        self.symbols, self.rate = checked("symbols", symbols, int, low=1), float(rate)
        for name, count in (("levels", levels), ("width", width), ("span", span)):
            checked(name, count, int, low=1)
        self.first_weights = [
            rng.normal(0, scale, (levels, *shape)).astype(np.float32)
            for scale, shape in (
                (0.5, (symbols + 1, width)),  # from each symbol, and from the gap before it
                (0.5 * width**-0.5, (width, width)),
                (0.5 * width**-0.5, (width + 1, symbols + width)),  # to symbols, and state above
            )
        ]
        self.weights = [matrix.copy() for matrix in self.first_weights]
        self.trace: Trace = [
            np.zeros((levels, span + 1, width), np.float32),
            np.zeros((levels, span), np.int64),
            np.zeros((levels, span + 1), np.float32),  # first, the gap that is still open
        ]

    def distribution(
        self, data: np.ndarray, state: Trace | None = None
    ) -> tuple[Categorical, Trace]:
        trace = self._copy(state)
        return Categorical(self._run(checked_symbols(data, self.symbols), trace, 0.0)), trace

    def learn(self, data: np.ndarray) -> None:
        self.follow(data)

    def follow(self, data: np.ndarray) -> Categorical:
        """Learn from the next part of an unbroken stream. Returns what was predicted on the way."""
        return Categorical(self._run(checked_symbols(data, self.symbols), self.trace, self.rate))

    def surprises(self, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions and the symbols that the lowest level does not expect."""
        positions = np.flatnonzero(self.bits(data) > -math.log2(EXPECTED))
        return positions, np.asarray(data)[positions]

    def rebuild(self, length: int, positions: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """The inverse of `surprises`, as long as nothing has been learned since."""
        sequence = np.full(length, FILL_IN)
        sequence[positions] = checked_symbols(symbols, self.symbols)
        self._run(sequence, self._copy(None), 0.0)
        return sequence

    def size_bits(self) -> float:
        """Only the lowest level is needed to predict, and a seed gives its first weights."""
        pairs = zip(self.weights, self.first_weights, strict=True)
        return sum(coded(now[0] - first[0], WEIGHT_STEP)[1] for now, first in pairs)

    def saved_forms(self) -> dict[str, Any]:
        hidden, seen, gaps = (Array(part.dtype, *part.shape) for part in self.trace)
        seen.high = self.symbols - 1
        return {"trace": (hidden, seen, gaps)}

    def _copy(self, trace: Trace | None) -> Trace:
        return [*map(np.copy, trace)] if trace else [*map(np.zeros_like, self.trace)]

    def _run(self, sequence: np.ndarray, trace: Trace, rate: float) -> np.ndarray:
        (inputs, loops, outputs), (hidden, seen, gaps) = self.weights, trace
        return _run(inputs, loops, outputs, hidden, seen, gaps, sequence, np.float32(rate))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _run(
    inputs: np.ndarray,
    loops: np.ndarray,
    outputs: np.ndarray,
    hidden: np.ndarray,
    seen: np.ndarray,
    gaps: np.ndarray,
    sequence: np.ndarray,
    rate: np.float32,
) -> np.ndarray:
    levels, symbols, width = len(inputs), inputs.shape[1] - 1, inputs.shape[2]
    predictions = np.empty((len(sequence), symbols), np.float32)
    out, errors = np.empty(symbols + width, np.float32), np.empty((2, width), np.float32)
    for time in range(len(sequence)):
        for level in range(levels):
            gaps[level, 0] += 1
        for level in range(levels if rate else 1):
            _predict(outputs, hidden, level, symbols, out)
            if level == 0:
                for symbol in range(symbols):
                    predictions[time, symbol] = out[symbol]
                if sequence[time] == FILL_IN:
                    sequence[time] = np.argmax(predictions[time])
            symbol = sequence[time]
            expected = out[symbol] >= EXPECTED
            if rate:
                out[symbol] -= 1
                for unit in range(width):
                    above = (
                        hidden[level + 1, 0, unit] if level + 1 < levels else out[symbols + unit]
                    )
                    out[symbols + unit] -= above
                _descend(inputs, loops, outputs, hidden, seen, gaps, level, out, errors, rate)
            _step(inputs, loops, hidden, seen, gaps, level, symbol, out)
            if expected:
                break
    return predictions


@njit(inline="always")
def _predict(
    outputs: np.ndarray, hidden: np.ndarray, level: int, symbols: int, out: np.ndarray
) -> None:
    """Write the symbols' probabilities into `out`, and after them the guess at the state above."""
    width = hidden.shape[2]
    for column in range(len(out)):
        out[column] = outputs[level, width, column]
    for unit in range(width):
        activity = hidden[level, 0, unit]
        for column in range(len(out)):
            out[column] += activity * outputs[level, unit, column]
    top, total = out[0], np.float32(0)
    for symbol in range(symbols):
        top = max(top, out[symbol])
    for symbol in range(symbols):
        out[symbol] = np.exp(max(out[symbol] - top, np.float32(-30)))
        total += out[symbol]
    for symbol in range(symbols):
        out[symbol] /= total


@njit(inline="always")
def _step(
    inputs: np.ndarray,
    loops: np.ndarray,
    hidden: np.ndarray,
    seen: np.ndarray,
    gaps: np.ndarray,
    level: int,
    symbol: int,
    drive: np.ndarray,
) -> None:
    width, one = hidden.shape[2], np.float32(1)
    gaps[level, 0] = one - one / gaps[level, 0]
    for age in range(seen.shape[1], 0, -1):
        gaps[level, age] = gaps[level, age - 1]
        seen[level, age - 1] = seen[level, age - 2] if age > 1 else symbol
        for unit in range(width):
            hidden[level, age, unit] = hidden[level, age - 1, unit]
    gaps[level, 0] = 0
    for unit in range(width):
        drive[unit] = inputs[level, symbol, unit] + gaps[level, 1] * inputs[level, -1, unit]
    for source in range(width):
        activity = hidden[level, 1, source]
        for unit in range(width):
            drive[unit] += activity * loops[level, source, unit]
    for unit in range(width):
        hidden[level, 0, unit] = drive[unit] / np.sqrt(one + drive[unit] ** 2)  # a cheap tanh


@njit(inline="always")
def _descend(
    inputs: np.ndarray,
    loops: np.ndarray,
    outputs: np.ndarray,
    hidden: np.ndarray,
    seen: np.ndarray,
    gaps: np.ndarray,
    level: int,
    error: np.ndarray,
    errors: np.ndarray,
    rate: np.float32,
) -> None:
    """One step of truncated backpropagation from the outputs' `error`."""
    width = hidden.shape[2]
    for column in range(len(error)):
        outputs[level, width, column] -= rate * error[column]
    for unit in range(width):
        total, pull = np.float32(0), rate * hidden[level, 0, unit]
        for column in range(len(error)):
            total += outputs[level, unit, column] * error[column]
            outputs[level, unit, column] -= pull * error[column]
        errors[0, unit] = total
    for age in range(seen.shape[1]):
        symbol, gap = seen[level, age], gaps[level, age + 1]
        for unit in range(width):
            slack = max(np.float32(1) - hidden[level, age, unit] ** 2, np.float32(0))
            errors[1, unit] = errors[0, unit] * slack * np.sqrt(slack)
            inputs[level, symbol, unit] -= rate * errors[1, unit]
            inputs[level, -1, unit] -= rate * gap * errors[1, unit]
        for source in range(width):
            total, pull = np.float32(0), rate * hidden[level, age + 1, source]
            for unit in range(width):
                total += loops[level, source, unit] * errors[1, unit]
                loops[level, source, unit] -= pull * errors[1, unit]
            errors[0, source] = total
