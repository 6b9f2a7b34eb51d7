"""Codes one bit at a time: counts in hashed contexts, mixed, drive an arithmetic coder.

Every function here both encodes and decodes. It returns the bit or byte, and a decoder ignores
the one that it is given. The arithmetic is on integers, so all machines agree.
"""

import math
from typing import Any

import numpy as np
from numba import njit

INPUTS = 8  # contexts for each decision
SLOTS = 2**20  # counters for each input
LINKS = 2**22
MIXERS = 4096
ONE = 2**16  # a probability of 1, and a weight of 1
REACH = 12 * 256  # log odds are in 256ths, and within this
MAX_COUNT = 255

STATE = np.dtype(
    [
        *((name, np.int64) for name in ("decoding", "low", "high", "code", "position")),
        ("bits", np.float64),
        *((name, np.int64, INPUTS) for name in ("contexts", "slots", "odds", "trust")),
        ("stretch", np.int16, 4096),
        ("squash", np.int32, 2 * REACH + 1),
        ("weights", np.int32, (MIXERS, INPUTS, 4)),  # by how often the context was seen
        ("counters", np.uint32, (INPUTS + 1, SLOTS)),  # probability, count and a tag
        ("links", np.int64, LINKS),  # for the row model
    ],
    align=True,
)

# For functions that only kernels call. They allocate nothing, so they skip reference counting.
inner: Any = njit(cache=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]


class Coder:
    """The state of an encoder, or of a decoder of `data`."""

    def __init__(self, data: np.ndarray | None = None) -> None:
        self.state = state = np.zeros(1, STATE)
        self.data = np.zeros(0, np.uint8) if data is None else data
        self.decoding = data is not None
        self.output: list[bytes] = []
        middles = (np.arange(4096) + 0.5) / 4096
        state["stretch"] = np.rint(256 * np.log(middles / (1 - middles)))
        odds = np.exp(np.arange(-REACH, REACH + 1) / 256)
        state["squash"] = np.rint(ONE * odds / (1 + odds)).clip(1, ONE - 1)
        state["weights"] = ONE // 4
        state["high"] = 2**32 - 1
        if self.decoding:
            state["decoding"], state["position"] = 1, 4
            state["code"] = int.from_bytes(self.data[:4].tobytes())

    @property
    def bits(self) -> float:
        """The sum of −log₂ of the probability that the model gave to each bit."""
        return float(self.state["bits"][0])

    def run(self, kernel: Any, size: int, *arguments: Any) -> None:
        """Call a kernel that codes `size` bytes."""
        if not self.decoding and len(self.data) < 24 * size + 64:  # the worst that can happen
            self.data = np.empty(24 * size + 64, np.uint8)
        kernel(self.state, self.data, *arguments)
        if not self.decoding:
            self.output.append(self.data[: self.state["position"][0]].tobytes())
            self.state["position"] = 0
        elif self.state["position"][0] > len(self.data):
            raise ValueError("it ends too early")

    def take(self, last: bool = False) -> bytes:
        """Return the bytes encoded since the last call."""
        output, self.output = self.output, []
        return b"".join(output) + (int(self.state["low"][0]).to_bytes(4) if last else b"")


@inner
def mix(first: int, second: int) -> Any:
    """Hash two numbers."""
    key = (np.uint64(first) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)
    key = (key ^ (key >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(key >> np.uint64(1))


@inner
def _code(s: Any, data: np.ndarray, bit: int, probability: int) -> int:
    middle = s.low + ((s.high - s.low) * probability >> 16)
    if s.decoding:
        bit = int(s.code <= middle)
    else:
        s.bits -= math.log2((probability if bit else ONE - probability) / ONE)
    if bit:
        s.high = middle
    else:
        s.low = middle + 1
    while s.low >> 24 == s.high >> 24:
        if not s.decoding:
            data[s.position] = s.low >> 24
        elif s.position < len(data):
            s.code = (s.code & 0xFFFFFF) << 8 | data[s.position]
        s.position += 1
        s.low, s.high = (s.low & 0xFFFFFF) << 8, (s.high & 0xFFFFFF) << 8 | 255
    return bit


@inner
def _counted(counter: int, bit: int) -> int:
    """Move a counter towards a bit. Rounding away from the middle lets it reach certainty."""
    probability, count = counter >> 16, counter >> 8 & 255
    rate = _RATES[count]
    if bit:
        probability += ((ONE - 1 - probability) * rate + ONE - 1) >> 16
    else:
        probability -= (probability * rate + ONE - 1) >> 16
    return probability << 16 | min(count + 1, MAX_COUNT) << 8 | counter & 255


_RATES = 2 * ONE // (2 * np.arange(MAX_COUNT + 1) + 3)


@inner
def code_plainly(s: Any, data: np.ndarray, bit: int, context: int) -> int:
    """Code a bit from one context alone, which is quicker."""
    slot = context >> 43
    counter = np.int64(s.counters[INPUTS, slot]) or np.int64(ONE // 2 << 16)
    bit = _code(s, data, bit, min(max(counter >> 16, 16), ONE - 16))
    s.counters[INPUTS, slot] = _counted(counter, bit)
    return bit


@inner
def code_bit(s: Any, data: np.ndarray, bit: int, mixer: int, node: int) -> int:
    """Code a bit from `s.contexts`. `node` tells apart the bits that share them."""
    weights, total = s.weights[mixer & (MIXERS - 1)], 0
    # A loop without branches first, so that the reads overlap. Like nodes share a cache line.
    for at in range(INPUTS):
        s.slots[at] = mix(s.contexts[at], node >> 4) ^ (node & 15) << 43
        s.odds[at] = s.counters[at, s.slots[at] >> 43]
    for at in range(INPUTS):
        slot, tag, counter = s.slots[at] >> 43, s.slots[at] >> 35 & 255, s.odds[at]
        count = counter >> 8 & 255
        if counter & 255 != tag or count == 0:
            # A well-used counter gives up its place slowly.
            if count > 1:
                s.counters[at, slot], slot = counter - 256, -1
            else:
                s.counters[at, slot] = ONE // 2 << 16 | tag
            counter, count = np.int64(ONE // 2 << 16), np.int64(0)
        s.slots[at], s.odds[at] = slot, s.stretch[counter >> 20]
        s.trust[at] = int(count > 1) + int(count > 3) + int(count > 24)
        total += weights[at, s.trust[at]] * s.odds[at]
    probability = s.squash[min(max(total >> 16, -REACH), REACH) + REACH]
    bit = _code(s, data, bit, np.int64(probability))
    error = bit * ONE - probability
    for at in range(INPUTS):
        weights[at, s.trust[at]] += (error * s.odds[at] + 2**14) >> 15
        if s.slots[at] >= 0:
            s.counters[at, s.slots[at]] = _counted(np.int64(s.counters[at, s.slots[at]]), bit)
    return bit


@inner
def code_byte(s: Any, data: np.ndarray, byte: int, guess: int, mixer: int, depth: int) -> Any:
    """Code whether a byte is the guess, and if not, its `depth` bits. Uses two mixers."""
    if code_bit(s, data, int(byte == guess), mixer, 256 + guess):
        return guess
    node = np.int64(1)
    for shift in range(depth - 1, -1, -1):
        node = 2 * node + code_bit(s, data, byte >> shift & 1, mixer + 1, node)
    return node - (1 << depth)
