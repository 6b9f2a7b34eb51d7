"""Models for rows of bytes: categories, pixels, and reals that recur.

A row is first compared with whole rows that memory offers: what followed the same situation in
this episode, or ever. If it is none of them, it is coded byte by byte from its neighbours, those
offers, and the place in the last row that has best foretold each byte under this action.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from agog.history.compress.coder import LINKS, Coder, code_bit, code_byte, inner, mix

STEP, BEGINS, CARRIED = range(3)  # how a row relates to its env's last: CARRIED should equal it
CLASSES = 16  # of action, and one more for rows that no action caused
OFFERS = 8
MEMORY_BYTES = 2**28  # of distinct rows, for each array
MAX_ROWS = 2**20
NARROW = 512  # in rows up to this wide, any byte may foretell any other
TILE = 32  # wider rows say first of each line, or run of this many bytes, if it was foretold
SOURCE_ROWS = 4096  # changed rows after which the sources stay as they are
CURRENT, BEFORE, EPISODE, AGE, TRAIL, MOVE = range(6)  # what is kept for each env


class Context(NamedTuple):
    """What both sides know of each row before it is coded."""

    env: np.ndarray
    relation: np.ndarray
    cause: np.ndarray  # a hash, of the action for one
    kind: np.ndarray  # the action's class
    drive: np.ndarray  # [rows, k]: the action as reals

    def part(self, rows: slice) -> "Context":
        return Context(*(values[rows] for values in self))


class Symbols:
    """Rows of one byte."""

    def __init__(self, stream: int, envs: int) -> None:
        self.stream, self.envs = stream, np.zeros((envs, 6), np.int64)

    def code(self, coder: Coder, rows: np.ndarray, context: Context, depth: int) -> None:
        coder.run(_code_symbols, rows.size, self.stream, depth, self.envs, rows, *context[:3])


class Rows:
    """Rows whose bytes have this shape, of which the last axis is that of one value."""

    def __init__(self, stream: int, envs: int, shape: tuple[int, ...]) -> None:
        self.stream, self.envs = stream, np.zeros((envs, 6), np.int64)
        width = prod(shape)
        self.memory = np.zeros((min(max(MEMORY_BYTES // width, 4), MAX_ROWS), width), np.uint8)
        self.hashes = np.zeros(len(self.memory), np.int64)
        self.counts = np.zeros(2, np.int64)  # of rows remembered, and of episodes
        strides = [prod(shape[axis:]) for axis in range(len(shape), 0, -1)][1:] or [1]
        # The like bytes of the pixel to the left and of the one above.
        channels_last = len(shape) > 3 and shape[-2] <= 4 < shape[-3]
        self.near, self.far = [*strides, width, width][channels_last : channels_last + 2]
        self.shifts = range(width) if width <= NARROW else [0, *strides, *(-s for s in strides)]
        self.agreements = np.zeros((CLASSES + 1, len(self.shifts), width), np.int32)
        self.sources = np.tile(np.arange(width, dtype=np.int32), (CLASSES + 1, 1))
        self.rows_left = SOURCE_ROWS

    def code(self, coder: Coder, rows: np.ndarray, context: Context, depth: int) -> None:
        model = self.envs, self.memory, self.hashes, self.counts, self.sources, self.near, self.far
        coder.run(
            _code_rows, rows.size + 8 * len(rows), self.stream, depth, model, rows, *context[:4]
        )
        if self.rows_left > 0:
            self._find_sources(rows, context)

    def _find_sources(self, rows: np.ndarray, context: Context) -> None:
        moved = (context.relation[1:] == STEP) & (rows[1:] != rows[:-1]).any(1)
        moved &= context.env[1:] == context.env[:-1]
        width = rows.shape[1]
        self.rows_left -= int(moved.sum()) * (1 if width <= NARROW else 8)
        for kind in np.unique(context.kind[1:][moved]):
            at = np.flatnonzero(moved & (context.kind[1:] == kind))
            before, after, agreements = rows[at], rows[at + 1], self.agreements[kind]
            for index, shift in enumerate(self.shifts):
                agreements[index] += (np.roll(before, -shift, 1) == after).sum(0, np.int32)
            # Ties go to the shift that does best over the whole row.
            ranks = np.argsort(np.argsort(agreements.sum(1), kind="stable"), kind="stable")
            best = (agreements * len(ranks) + ranks[:, None]).argmax(0)
            self.sources[kind] = (np.arange(width) + np.array(self.shifts)[best]) % width


@njit(cache=True, nogil=True)
def _code_symbols(
    state: Any,
    data: np.ndarray,
    stream: int,
    depth: int,
    envs: np.ndarray,
    rows: np.ndarray,
    env: np.ndarray,
    relation: np.ndarray,
    cause: np.ndarray,
) -> None:
    s = state[0]
    for row in range(len(rows)):
        own = envs[env[row]]
        if relation[row] == BEGINS:
            own[TRAIL], own[AGE], own[EPISODE] = 0, 0, own[EPISODE] + 1
        trail, given = own[TRAIL], mix(mix(stream, relation[row]), cause[row])
        for order in range(6):
            s.contexts[order] = mix(given, trail & (1 << 8 * order) - 1)
        s.contexts[6] = mix(s.contexts[1], own[AGE])
        s.contexts[7] = mix(mix(s.contexts[1], env[row]), own[EPISODE])
        byte = code_byte(s, data, np.int64(rows[row, 0]), trail & 255, 16 * stream, depth)
        rows[row, 0] = byte
        if relation[row] != CARRIED:
            own[TRAIL] = (trail & 2**40 - 1) << 8 | byte
            # Stream 0 is the flags, which themselves tell where an episode begins.
            own[AGE] = 0 if stream == 0 and byte & 15 > 1 else own[AGE] + 1


@inner
def _follow(s: Any, key: int, memory: np.ndarray) -> int:
    """The remembered row that `key` leads to, or −1."""
    link = s.links[key >> 41 & LINKS - 1]
    row = link & MAX_ROWS - 1
    return row if link >> 20 == key >> 20 and row < len(memory) else -1


@inner
def _link(s: Any, key: int, row: int) -> None:
    s.links[key >> 41 & LINKS - 1] = key >> 20 << 20 | row


@inner
def _equal(first: np.ndarray, second: np.ndarray) -> bool:
    differences = 0
    for at in range(len(first)):
        differences |= first[at] ^ second[at]
    return differences == 0


@inner
def _hash(seed: int, values: np.ndarray) -> int:
    total = np.uint64(1)
    for at in range(len(values)):
        total = total * np.uint64(0x100000001B3) + values[at]
    return mix(seed, np.int64(total))


@inner
def _copy(target: np.ndarray, source: np.ndarray) -> None:
    for at in range(len(target)):
        target[at] = source[at]


@njit(cache=True, nogil=True)
def _code_rows(
    state: Any,
    data: np.ndarray,
    stream: int,
    depth: int,
    model: Any,
    rows: np.ndarray,
    env: np.ndarray,
    relation: np.ndarray,
    cause: np.ndarray,
    kind: np.ndarray,
) -> None:
    s = state[0]
    envs, memory, hashes, counts, sources, near, far = model
    keys, offers = np.zeros(6, np.int64), np.zeros(OFFERS, np.int64)
    guess = np.zeros(rows.shape[1], np.uint8)
    for at in range(len(rows)):
        own, row = envs[env[at]], rows[at]
        if relation[at] == BEGINS:
            counts[1] += 1
            own[CURRENT], own[BEFORE], own[EPISODE] = 0, 0, counts[1]
        here = mix(stream, hashes[own[CURRENT]])
        keys[3] = mix(mix(here, relation[at]), cause[at])
        keys[2] = mix(keys[3], hashes[own[BEFORE]])
        keys[1], keys[0] = mix(keys[3], -own[EPISODE]), mix(keys[2], -own[EPISODE])
        keys[4] = mix(keys[3], 1)  # leads to the outcome before the last
        keys[5] = mix(here, -own[EPISODE])  # leads to the row from which this one was reached
        for index in range(6):
            offers[index] = _follow(s, keys[index], memory)
        offers[6], offers[7] = own[CURRENT], own[BEFORE]
        given = mix(stream, kind[at] * 4 + relation[at])

        found = _code_offers(s, data, stream, given, own, keys, offers, memory, hashes, row)
        if found < 0:
            last = memory[own[CURRENT]]
            for place in range(len(row)):
                guess[place] = last[sources[kind[at], place]]
            likest = max(0, offers[1] if offers[1] >= 0 else offers[3])
            others = memory[likest], memory[max(0, offers[5])]
            hints = given, keys[3], own[EPISODE], near, far, depth
            _code_bytes(s, data, stream, hints, guess, others, row)
            found = _remember(s, stream, memory, hashes, counts, row)
        if relation[at] != CARRIED:
            if offers[3] >= 0 and offers[3] != found:
                _link(s, keys[4], offers[3])
            for index in range(4):
                _link(s, keys[index], found)
        if found != own[CURRENT]:
            back = mix(mix(stream, hashes[found]), -own[EPISODE])
            if _follow(s, back, memory) < 0:
                _link(s, back, own[CURRENT])
            own[CURRENT], own[BEFORE] = found, own[CURRENT]


@inner
def _code_offers(
    s: Any,
    data: np.ndarray,
    stream: int,
    given: int,
    own: np.ndarray,
    keys: np.ndarray,
    offers: np.ndarray,
    memory: np.ndarray,
    hashes: np.ndarray,
    row: np.ndarray,
) -> int:
    """Say of each distinct offer in turn whether it is the row. Returns that offer, or −1."""
    made = 0
    for index in range(OFFERS):
        made |= int(offers[index] >= 0) << index
    tried = 0
    for index in range(OFFERS):
        offer, backers = offers[index], 0
        if offer < 0 or tried >> index & 1:
            continue
        for other in range(OFFERS):
            backers |= int(offers[other] == offer) << other
        s.contexts[0] = mix(given, backers << 16 | made << 8 | tried)
        for order in range(1, 4):
            s.contexts[order] = mix(mix(keys[order], hashes[offer]), int(tried > 0))
        s.contexts[4] = mix(given, hashes[offer])
        s.contexts[5] = mix(given, backers << 16 | own[TRAIL] & 255)
        s.contexts[6] = mix(keys[3], backers)
        s.contexts[7] = mix(mix(given, backers), own[MOVE])
        hit = int(not s.decoding and _equal(memory[offer], row))
        if code_bit(s, data, hit, 16 * stream + index, np.int64(0)):
            _copy(row, memory[offer])
            own[TRAIL] = (own[TRAIL] & 15) << 4 | index
            own[MOVE] = own[MOVE] if offer == own[CURRENT] else given
            return offer
        tried |= backers
    own[TRAIL], own[MOVE] = (own[TRAIL] & 15) << 4 | OFFERS, given
    return -1


@inner
def _code_bytes(
    s: Any,
    data: np.ndarray,
    stream: int,
    hints: Any,
    guess: np.ndarray,
    others: Any,
    row: np.ndarray,
) -> None:
    given, situation, episode, near, far, depth = hints
    likest, origin = others
    wide, tile = len(row) > NARROW, far if TILE // 4 <= far <= TILE else TILE
    so_far = np.int64(stream)
    misses = likest_misses = origin_misses = tiles = np.int64(0)
    for start in range(0, len(row), tile):
        end = min(start + tile, len(row))
        if len(row) > TILE:
            guessed_tile, above = guess[start:end], slice(max(start - far, 0), max(end - far, 0))
            look, beside = _hash(stream, guessed_tile), np.int64(0)
            if start >= far >= tile:
                beside = _hash(stream, row[above])
                tiles = tiles << 1 | _equal(row[above], guess[above])
            backed = _equal(guessed_tile, likest[start:end]) + 2 * _equal(
                guessed_tile, origin[start:end]
            )
            place = mix(given, start)
            s.contexts[0], s.contexts[1] = mix(mix(situation, so_far), start), mix(so_far, look)
            s.contexts[2], s.contexts[3] = mix(place, tiles & 15), mix(place, look)
            s.contexts[4], s.contexts[5] = mix(look, beside), mix(look, tiles & 3)
            s.contexts[6] = mix(given, (tiles & 255) << 2 | backed)
            s.contexts[7] = mix(place, (likest_misses & 1) << 3 | (origin_misses & 1) << 2 | backed)
            same = int(not s.decoding and _equal(row[start:end], guessed_tile))
            same = code_bit(s, data, same, 16 * stream + 8, np.int64(1))
            tiles = (tiles & 255) << 1 | same
            if same:
                _copy(row[start:end], guessed_tile)
                so_far, misses = mix(so_far, look), (misses & 255) << 3
                likest_misses = (likest_misses & 255) << 3 | 1 - (backed & 1)
                origin_misses = (origin_misses & 255) << 3 | 1 - (backed >> 1)
                continue
        owed = int(len(row) > TILE)  # the tile differs from its guess somewhere ahead
        for at in range(start, end):
            guessed, channel = np.int64(guess[at]), at % near
            previous = np.int64(row[at - 1]) if at else np.int64(0)
            left = np.int64(row[at - near]) if at >= near else np.int64(0)
            up = np.int64(row[at - far]) if at >= far else np.int64(0)
            corner = np.int64(row[at - far - near]) if at >= far + near else np.int64(0)
            plain = mix(stream, channel)
            s.contexts[0] = mix(mix(situation, so_far), at)
            s.contexts[1] = mix(given, at << 17 | owed << 16 | guessed << 8 | previous)
            s.contexts[2] = mix(plain, (likest_misses & 63) << 16 | likest[at] << 8 | guessed)
            s.contexts[3] = mix(plain, (origin_misses & 63) << 16 | origin[at] << 8 | previous)
            s.contexts[4] = mix(plain, previous << 24 | left << 16 | up << 8 | corner)
            if wide:
                drift = left - guess[at - near] if at >= near else 0
                s.contexts[5] = mix(plain, min(max(left + up - corner, 0), 255))
                s.contexts[6] = mix(plain, (misses & 3) << 8 | guessed + drift & 255)
            else:
                s.contexts[5] = mix(so_far, guessed)
                s.contexts[6] = mix(mix(plain, episode), previous << 8 | guessed)
            s.contexts[7] = mix(plain, (misses & 63) << 24 | guessed << 16 | previous << 8 | left)
            mixer = 16 * stream + 10 + 2 * (2 if owed else misses & 1)
            byte = code_byte(s, data, np.int64(row[at]), guessed, mixer, depth)
            owed &= int(byte == guessed)
            row[at], so_far = byte, mix(so_far, byte)
            misses = (misses & 255) << 1 | int(byte != guessed)
            likest_misses = (likest_misses & 255) << 1 | int(byte != likest[at])
            origin_misses = (origin_misses & 255) << 1 | int(byte != origin[at])


@inner
def _remember(
    s: Any, stream: int, memory: np.ndarray, hashes: np.ndarray, counts: np.ndarray, row: np.ndarray
) -> int:
    """Return the row's place in memory, putting it there if it is new. Place 0 stays blank."""
    key = _hash(stream, row)
    place = _follow(s, key, memory)
    if place < 0 or hashes[place] != key:
        place = 1 + counts[0] % (len(memory) - 1)
        counts[0] += 1
        _copy(memory[place], row)
        hashes[place] = key
        _link(s, key, place)
    return place
