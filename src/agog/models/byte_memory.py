"""What the byte model remembers: a text, counts of its short strings, and an index of long ones.

Each order of count, and the longest match, is an expert. For every byte, an expert gives its
`share`, the probability of that byte, and its `situation`, a small number that stands for how
sure it is. `byte.py` learns how far to trust each expert in each situation.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

MAX_BYTES = 1 << 28  # a position fills 28 bits of an entry in the index
ORDERS = 6  # contexts of 0 to 5 bytes
EXPERTS = ORDERS + 1  # the last is the match
SILENT = -1  # the situation of an expert that has nothing to say
BLOCK = 2048  # bytes at a time, so that the experts' advice stays in the cache

# A count's situation: how many different bytes have followed, and how often each did on average.
VARIETIES = np.array([1, 2, 3, 4, 6, 12])
REPEATS = np.array([1, 1.25, 2, 3, 5, 12])
# A match's situation: its length, and how often it has lately been wrong.
LENGTHS = np.array([0, 1, 3, 6, 8, 12, 16, 24, 32, 64, 128, 512])
MISSES = 3
SITUATIONS = len(VARIETIES) * len(REPEATS)

_VARIETY_RANK = np.searchsorted(VARIETIES, np.arange(256), "right") - 1
_REPEAT_RANK = np.searchsorted(4 * REPEATS, np.arange(49), "right") - 1
_LENGTH_RANK = np.searchsorted(LENGTHS, np.arange(513), "right") - 1
_DISCOUNT = 0.4
_MARGIN = 16  # words kept on either side of a block, to hash behind and to prefetch ahead
_PROBES = 8
_SHORT_MATCH, _LONG_MATCH = 6, 24
_MIX = 0x2545F4914F6CDD1D
# A node is a string: 24 bits of its hash, its variety of followers, their total, and its count.
_CHECK, _VARIETY, _TOTAL, _FULL = 40, 32, 16, 0xFFFF


class Memory(NamedTuple):
    text: np.ndarray
    nodes: np.ndarray  # a hash table; then the empty string's node, and how many are filled
    endings: np.ndarray  # where strings of each hash last ended
    stride: int  # every so many positions are indexed


@njit(cache=True, nogil=True)
def table_sizes(length: int) -> tuple[int, int, int]:
    """Return the lengths of `nodes` and `index`, and the stride, for a text of this length."""
    capacity = 64
    while capacity < length:
        capacity *= 2
    entries = min(2 * capacity, 1 << 25)
    return min(4 * capacity, 1 << 24) + 2, entries, 2 * capacity // entries


def blank(text: np.ndarray) -> Memory:
    """Return a memory with room for `text`, which has learned none of it yet."""
    nodes, entries, stride = table_sizes(len(text))
    return Memory(text, np.zeros(nodes, np.int64), np.zeros(entries, np.uint32), stride)


@njit(cache=True, nogil=True)
def memorise(memory: Memory, start: int, stop: int) -> None:
    """Learn this stretch of the memory's own text."""
    shares, situations = np.empty((BLOCK, 1, EXPERTS), np.float32), np.empty((BLOCK, EXPERTS), "i1")
    for begin in range(start, stop, BLOCK):
        end = min(stop, begin + BLOCK)
        words = recent_words(memory.text, begin, end)
        symbols = memory.text[begin:end].reshape(-1, 1)
        consult_counts(memory.nodes, words, symbols, np.bool_(True), shares, situations)
        for position in range(begin + -begin % memory.stride, end, memory.stride):
            _enter(memory.endings, words, position - begin, position)


@njit(cache=True, nogil=True)
def recent_words(text: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return the eight bytes before each position, with margins. Texts begin after a line end."""
    words = np.empty(stop - start + 2 * _MARGIN, np.int64)
    word = 0
    for position in range(start - _MARGIN - 8, stop + _MARGIN):
        if position >= start - _MARGIN:
            words[position - start + _MARGIN] = word
        word = word << 8 | (text[position] if 0 <= position < stop else 10)
    return words


@njit(cache=True, nogil=True, error_model="numpy")
def consult_counts(
    nodes: np.ndarray,
    words: np.ndarray,
    symbols: np.ndarray,
    learn: Any,
    shares: np.ndarray,
    situations: np.ndarray,
) -> None:
    """Fill in each order's advice on `symbols`: [position, candidate], the true byte first.

    The string of a context and its byte is the next position's context, so each order costs one
    look-up. Nodes are never evicted, which keeps each context's shares summing to one.
    """
    root = len(nodes) - 2
    contexts, slots = np.full(ORDERS + 1, root), np.empty(ORDERS, np.int64)
    depth = 1
    while depth < ORDERS:
        contexts[depth] = _find(nodes, _string_key(words[_MARGIN], depth))
        if contexts[depth] < 0 or not nodes[contexts[depth]]:
            break
        depth += 1
    for at in range(len(symbols)):
        word = words[at + _MARGIN]
        for order in range(1, min(depth + 1, ORDERS)):
            ahead = _string_key(words[at + _MARGIN + 6], order + 1)
            _prefetch(nodes, ahead & (root - 1))  # type: ignore[call-arg]
        situations[at, :ORDERS] = SILENT
        found = 0
        for candidate in range(symbols.shape[1] - 1, -1, -1):
            string, found = word << 8 | symbols[at, candidate], 0
            for order in range(depth):
                context = nodes[contexts[order]]
                total, variety = context >> _TOTAL & _FULL, context >> _VARIETY & 255
                if not total:
                    break
                repeats = _REPEAT_RANK[min(48, int(np.float32(4 * total) / np.float32(variety)))]
                situations[at, order] = _VARIETY_RANK[variety] * len(REPEATS) + repeats
                share = 0.0
                if found == order:
                    slot = _find(nodes, _string_key(string, order + 1))
                    if slot >= 0 and nodes[slot]:
                        slots[order], found = slot, order + 1
                        discount = _DISCOUNT if variety < 255 else 0.0
                        share = ((nodes[slot] & _FULL) - discount) / (total - discount * variety)
                shares[at, candidate, order] = share
        if learn:
            found = _count(nodes, words[at + _MARGIN + 1], contexts, depth, slots, found)
        for order in range(found):
            contexts[order + 1] = slots[order]
        depth = min(found + 1, ORDERS)


@njit(inline="always")
def _count(
    nodes: np.ndarray, string: int, contexts: np.ndarray, depth: int, slots: np.ndarray, found: int
) -> int:
    """Count the longest known string, add the longer ones, and return how many now exist."""
    if found and nodes[contexts[found - 1]] >> _TOTAL & _FULL < _FULL:
        nodes[contexts[found - 1]] += 1 << _TOTAL
        nodes[slots[found - 1]] += 1
    load = nodes[-1] / len(nodes)
    for order in range(found, depth if load < 0.85 else 0):
        context = nodes[contexts[order]]
        seen_once = context & (1 << _VARIETY) - 1 == 1
        if context >> _TOTAL & _FULL == _FULL or (seen_once and load > 0.4):
            break
        key = _string_key(string, order + 1)
        slot = _find(nodes, key)
        if slot < 0 or nodes[slot]:
            break
        nodes[slot] = key >> _CHECK << _CHECK | 1
        nodes[contexts[order]] += (1 << _TOTAL) + ((context >> _VARIETY & 255 < 255) << _VARIETY)
        nodes[-1] += 1
        slots[order], found = slot, order + 1
    return found


@njit(cache=True, nogil=True)
def consult_match(
    memory: Memory,
    size: int,
    text: np.ndarray,
    start: int,
    words: np.ndarray,
    symbols: np.ndarray,
    learn: Any,
    match: np.ndarray,
    shares: np.ndarray,
    situations: np.ndarray,
) -> None:
    """Fill in the advice of the longest match for `text` in the memory's first `size` bytes.

    `match` carries its place, length and recent misses from one block to the next. A match is
    followed through a few misses, since tables and edited copies fall back into step.
    """
    place, length, misses = match[0], match[1], match[2]
    past, index, mask = memory.text, memory.endings, len(memory.endings) - 1
    for at in range(len(symbols)):
        position = start + at
        for long in range(2):
            _prefetch(index, (_match_key(words, at + _MARGIN + 8, long) >> 4) & mask)  # type: ignore[call-arg]
            key = _match_key(words, at + _MARGIN, long)
            entry = np.int64(index[(key >> 4) & mask])
            rival = entry >> 4
            if length < 2 * _LONG_MATCH and entry & 15 == key & 15 and rival != place:
                agreed, most = 0, min(rival, position, 4 * _LONG_MATCH)
                while agreed < most and past[rival - agreed - 1] == text[position - agreed - 1]:
                    agreed += 1
                if agreed > length and agreed >= _SHORT_MATCH:
                    place, length, misses = rival, agreed, 0
        if learn:  # only now, or the second look-up could find this very position
            _enter(index, words, at, position)
        if not 0 < place < size:
            place, length = 0, 0
            situations[at, ORDERS] = SILENT
            continue
        situations[at, ORDERS] = _LENGTH_RANK[min(length, 512)] * MISSES + min(misses, MISSES - 1)
        for candidate in range(symbols.shape[1]):
            shares[at, candidate, ORDERS] = past[place] == symbols[at, candidate]
        if past[place] == symbols[at, 0]:
            length += 1
            misses = misses if length % 16 else misses // 2
        else:
            length, misses = 0, misses + 1
        place = place + 1 if misses <= 8 else 0
    match[0], match[1], match[2] = place, length, misses


@njit(inline="always")
def _enter(index: np.ndarray, words: np.ndarray, at: int, position: int) -> None:
    for long in range(2):
        key = _match_key(words, at + _MARGIN, long)
        index[(key >> 4) & (len(index) - 1)] = position << 4 | key & 15


@njit(inline="always")
def _scrambled(value: int) -> int:
    value = value * _MIX
    return (value ^ (value >> 32 & 0xFFFFFFFF)) * _MIX


@njit(inline="always")
def _string_key(word: int, length: int) -> int:
    key = _scrambled(word & (1 << 8 * length) - 1 | 1 << 8 * length)
    return key ^ (key >> 16 & 0xFFFFFF)


@njit(inline="always")
def _match_key(words: np.ndarray, at: int, long: int) -> int:
    if long:
        return _scrambled((words[at - 16] * _MIX + words[at - 8]) * _MIX + words[at]) >> 32
    return _scrambled(words[at] & (1 << 8 * _SHORT_MATCH) - 1) >> 32


@njit(inline="always")
def _find(nodes: np.ndarray, key: int) -> int:
    """Return the slot that holds this string, or else an empty one for it, or else -1."""
    for probe in range(_PROBES):
        slot = (key + probe) & (len(nodes) - 3)
        node = nodes[np.uint64(slot)]
        if not node or node >> _CHECK == key >> _CHECK:
            return slot
    return -1


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask the processor for `array[index]` early. Large tables miss the cache on every look-up."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, word = builder.gep(data, [arguments[1]]), ir.IntType(32)
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        call = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(call, [address, word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.void(array, index), generate
