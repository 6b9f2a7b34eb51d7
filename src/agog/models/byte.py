"""A fast adaptive compressor of bytes. The design is ours.

It consults two memories: a lifelong one, which only `learn` changes, and one of the item so far,
which is thrown away afterwards. So one pass codes an item both with and without the help of its
own earlier parts, and changes nothing.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import Array, expect
from agog.errors import AgogError
from agog.models import byte_memory as experts
from agog.models.base import Categorical, Model
from agog.models.byte_memory import BLOCK, EXPERTS, MAX_BYTES, ORDERS, SILENT, Memory

PIECE_BYTES = 1 << 24  # a longer item is coded in pieces, each with a memory of its own

_CLAIMED = 3  # levels of how much probability the experts above have taken
_MAX_TRUST = 0.9998
_MAX_EVIDENCE = 400.0
_ALPHABET_WINDOW = 8192


def _first_trust() -> np.ndarray:
    """Return [chain, memory, expert, situation, claimed, (trust, its evidence)] before any data."""
    trust = np.empty((2, 2, EXPERTS, experts.SITUATIONS, _CLAIMED, 2), np.float32)
    counts = np.tile(0.8 - 0.58 / experts.REPEATS, len(experts.VARIETIES))
    matches = np.repeat((experts.LENGTHS + 1) / (experts.LENGTHS + 24), experts.MISSES)
    trust[:, :, :ORDERS, ..., 0] = counts[:, None]
    trust[:, 1, 0, ..., 0] *= 0.3  # within one item, the alphabet says nearly the same
    trust[:, :, ORDERS, ..., 0] = matches[:, None]
    trust[..., 1] = 5
    return trust


_FIRST_TRUST = _first_trust()


class ByteModel(Model[Any]):
    """Predicts bytes from contexts of up to five bytes and from the longest earlier match.

    Its state is the text that it has learned: the tables follow from that. Past 256 MiB it forgets
    the older half.
    """

    def __init__(self) -> None:
        self.size = 0
        self.memory = experts.blank(np.zeros(1 << 12, np.uint8))

    def learn(self, data: Any) -> None:
        data = as_bytes(data)
        self._append(np.append(np.uint8(10), data[1 - MAX_BYTES :]))

    def trial(self, data: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each byte's bits before and after learning the bytes before it. Changes nothing.

        The first figure already allows for how often the item uses each byte, so that an alphabet
        is not mistaken for a pattern.
        """
        data = as_bytes(data)
        bits = np.empty((2, len(data), 1), np.float32)
        for start in range(0, len(data), PIECE_BYTES):
            piece = data[start : start + PIECE_BYTES]
            self._predict(piece, piece[:, None], bits[:, start : start + PIECE_BYTES])
        np.negative(np.log2(bits, out=bits), out=bits)
        return bits[0, :, 0], bits[1, :, 0]

    def bits(self, data: Any) -> np.ndarray:
        return self.trial(data)[1]

    def outcomes(self, data: Any) -> np.ndarray:
        return as_bytes(data)

    def distribution(self, data: Any, state: Any = None) -> tuple[Categorical, np.ndarray]:
        """The state is the item so far, which is coded again: this is for short items."""
        data = as_bytes(data)
        text = data if state is None else np.concatenate([state, data])
        symbols = np.column_stack([text, np.tile(np.arange(256, dtype=np.uint8), (len(text), 1))])
        chances = np.empty((2, *symbols.shape), np.float32)
        self._predict(text, symbols, chances)
        return Categorical(chances[1, len(text) - len(data) :, 1:]), text

    def size_bits(self) -> float:
        return float(ByteModel().bits(self.memory.text[: self.size]).sum(dtype=np.float64))

    def state(self) -> dict[str, Any]:
        return {"text": self.memory.text[: self.size]}

    def restore(self, state: Mapping[str, Any]) -> None:
        expect(state, {"text": Array(np.uint8, None)})
        self._rebuild(as_bytes(state["text"])[-MAX_BYTES:])

    def _append(self, data: np.ndarray) -> None:
        start, stop = self.size, self.size + len(data)
        if stop > len(self.memory.text):
            text = np.concatenate([self.memory.text[:start], data])
            self._rebuild(text if stop <= MAX_BYTES else text[-MAX_BYTES // 2 :])
            return
        self.memory.text[start:stop], self.size = data, stop
        experts.memorise(self.memory, start, stop)

    def _rebuild(self, text: np.ndarray) -> None:
        """Size the tables for `text` and learn it afresh. Growing fourfold keeps this linear."""
        capacity = 1 << 12
        while capacity < len(text):
            capacity = capacity * 4 if capacity < MAX_BYTES // 16 else MAX_BYTES
        self.size, self.memory = 0, experts.blank(np.zeros(capacity, np.uint8))
        self._append(text)

    def _predict(self, text: np.ndarray, symbols: np.ndarray, chances: np.ndarray) -> None:
        own, trust = experts.blank(text), _FIRST_TRUST.copy()
        _predict(self.memory, self.size, own, symbols, trust, chances[0], chances[1])


def as_bytes(data: Any) -> np.ndarray:
    """Return text as UTF-8, and bytes or whole numbers from 0 to 255 as they are, in an array."""
    if isinstance(data, str):
        data = data.encode(errors="surrogatepass")
    if isinstance(data, bytes | bytearray | memoryview):
        return np.frombuffer(bytearray(data), np.uint8)
    array = np.asarray(data)
    if array.dtype != np.uint8 and array.size:
        if array.dtype.kind not in "biu":
            kind = f"{array.dtype} values" if array.ndim else type(data).__name__
            raise AgogError(f"an item must be text, bytes or whole numbers, not {kind}")
        if array.min() < 0 or array.max() > 255:
            raise AgogError(f"bytes run from 0 to 255, not {array.min()} to {array.max()}")
    array = np.ascontiguousarray(array, np.uint8).reshape(-1)
    return array if array.flags.writeable else array.copy()  # one array type, compiled once


@njit(cache=True, nogil=True, error_model="numpy")
def _predict(
    past: Memory,
    size: int,
    own: Memory,
    symbols: np.ndarray,
    trust: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
) -> None:
    length, candidates = symbols.shape
    shares = np.empty((2, min(length, BLOCK), candidates, EXPERTS), np.float32)
    situations = np.empty((2, min(length, BLOCK), EXPERTS), np.int8)
    matches, alphabet = np.zeros((2, 3), np.int64), np.zeros(256, np.float32)
    for start in range(0, length, BLOCK):
        stop = min(length, start + BLOCK)
        words, block = experts.recent_words(own.text, start, stop), symbols[start:stop]
        for which in range(2):
            memory, known, learn = (own, length, True) if which else (past, size, False)
            advice = shares[which], situations[which]
            experts.consult_counts(memory.nodes, words, block, learn, *advice)
            experts.consult_match(
                memory, known, own.text, start, words, block, learn, matches[which], *advice
            )
        _code_alphabet(block, alphabet, before[start:stop])
        for at in range(start, stop):
            for candidate in range(candidates):
                after[at, candidate] = before[at, candidate]
        for memories in range(1, 3):
            chances = before if memories == 1 else after
            _mix(shares[:memories], situations, trust[memories - 1], chances[start:stop])


@njit(cache=True, nogil=True, error_model="numpy")
def _code_alphabet(symbols: np.ndarray, counts: np.ndarray, chances: np.ndarray) -> None:
    """Predict each byte from how often it has lately occurred."""
    total, variety = 0.0, 0.0
    for count in counts:
        total, variety = total + count, variety + (count > 0)
    for at in range(len(symbols)):
        unseen = 1 + variety / 2
        for candidate in range(symbols.shape[1]):
            count = counts[symbols[at, candidate]]
            chances[at, candidate] = (count + unseen / 256) / (total + unseen)
        variety += counts[symbols[at, 0]] == 0
        counts[symbols[at, 0]] += 1
        total += 1
    if total > _ALPHABET_WINDOW:
        for symbol in range(256):
            counts[symbol] /= 2


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _mix(
    shares: np.ndarray, situations: np.ndarray, trust: np.ndarray, chances: np.ndarray
) -> None:
    """Let each expert, longest context first, claim a part of the probability that is left.

    The rest goes to `chances`, which is updated in place. The parts are learned by online EM.
    """
    one, flat = np.float32(1), trust.reshape(-1)
    cells, terms = np.empty(2 * EXPERTS, np.uint64), np.empty(2 * EXPERTS, np.float32)
    for at in range(len(chances)):
        count, total = 0, one
        longer_in_past = situations[0, at, ORDERS] > situations[1, at, ORDERS]
        for candidate in range(chances.shape[1] - 1, -1, -1):
            count, left, total = 0, one, np.float32(0)
            for expert in range(EXPERTS - 1, -1, -1):
                # The item's own memory speaks first, unless the lifelong one has the longer match.
                swap = len(shares) > 1 and expert == ORDERS and longer_in_past
                for turn in range(len(shares) - 1, -1, -1):
                    memory = turn ^ swap
                    situation = situations[memory, at, expert]
                    if situation == SILENT:
                        continue
                    row = (memory * EXPERTS + expert) * experts.SITUATIONS + situation
                    cell = np.uint64(2 * (row * _CLAIMED + (count > 0) + (count > 2)))
                    claim = left * flat[cell]
                    cells[count], terms[count] = cell, claim * shares[memory, at, candidate, expert]
                    count, left, total = count + 1, left - claim, total + terms[count]
            total += left * chances[at, candidate]
            chances[at, candidate] = total
        reached, scale = one, one / total
        for step in range(count):
            cell, credit = cells[step], terms[step] * scale
            weight, evidence = flat[cell], flat[cell + np.uint64(1)] + reached
            weight += (credit - weight * reached) / evidence
            flat[cell] = min(max(weight, np.float32(1e-3)), np.float32(_MAX_TRUST))
            flat[cell + np.uint64(1)] = min(evidence, np.float32(_MAX_EVIDENCE))
            reached -= credit
            if reached < 0.01:
                break
