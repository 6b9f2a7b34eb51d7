"""Whether an item is known, learnable or noise, from its bits. The rules are ours."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numba import njit

from agog.models.byte import as_bytes

Verdict = Literal["known", "learnable", "noise"]

KNOWN_BITS, KNOWN_SAVING = 0.5, 0.03  # for each byte
PATTERN = 0.93  # a pattern codes an item in less than this share of its alphabet's bits
ALPHABET_BLOCK = 4096
SHORT = 4096  # below this, a model with no past may not have found the pattern yet
TINY, LONGEST_WORD = 256, 30  # a few words are too little evidence of noise


@dataclass(slots=True)
class Tally:
    """An item's totals, in bits. `content` and `alphabet` leave out spaces and line ends."""

    size: int = 0
    before: float = 0.0
    after: float = 0.0
    content: float = 0.0
    alphabet: float = 0.0
    ordered: bool = False

    def add(self, piece: bytes, before: np.ndarray, after: np.ndarray) -> None:
        """Take in a piece of the item, with what `Observer.trial` said of it."""
        old, new, content, alphabet, ordered = _measure(as_bytes(piece), before, after)
        self.ordered = ordered and not self.size
        self.size += len(piece)
        self.before, self.after = self.before + old, self.after + new
        self.content, self.alphabet = self.content + content, self.alphabet + alphabet

    @property
    def saving(self) -> float:
        """The bits saved for each byte."""
        return (self.before - self.after) / self.size

    @property
    def verdict(self) -> Verdict:
        spent = self.before < KNOWN_BITS * self.size and self.saving < KNOWN_SAVING
        if spent or not self.alphabet:  # the second is one letter, repeated
            return "known"
        return "learnable" if self.ordered or self.content < PATTERN * self.alphabet else "noise"


@njit(cache=True, nogil=True)
def _measure(
    data: np.ndarray, before: np.ndarray, after: np.ndarray
) -> tuple[float, float, float, float, bool]:
    old = new = content = alphabet = 0.0
    letters, count = np.empty(len(data), np.uint8), 0
    for at, byte in enumerate(data):
        old, new = old + before[at], new + after[at]
        if not _is_space(byte):
            letters[count], count = byte, count + 1
            content += after[at]
    for start in range(0, count, ALPHABET_BLOCK):
        block, uses = letters[start : min(count, start + ALPHABET_BLOCK)], np.zeros(256, np.int32)
        for letter in block:
            uses[letter] += 1
        for use in uses:
            alphabet += use * np.log2(len(block) / use) if use else 0.0
    if not alphabet or count >= SHORT or content < PATTERN * alphabet:
        return old, new, content, alphabet, False
    return old, new, content, alphabet, _is_a_few_words(data) or _beats_shuffle(letters[:count])


@njit(cache=True, nogil=True)
def _is_space(byte: int) -> bool:
    return byte == 32 or 9 <= byte <= 13


@njit(cache=True, nogil=True)
def _is_a_few_words(data: np.ndarray) -> bool:
    """Say whether this is a tiny text, at least half of it in words of ordinary length."""
    word = unbroken = 0
    for byte in data[:TINY]:
        word = 0 if _is_space(byte) else word + 1
        if word and byte < 32:
            return False
        if word > LONGEST_WORD:
            unbroken += word if word == LONGEST_WORD + 1 else 1
    return len(data) < TINY and 2 * unbroken <= len(data)


@njit(cache=True, nogil=True)
def _beats_shuffle(letters: np.ndarray) -> bool:
    """Say whether pairs and triples recur clearly more often than they do after a shuffle."""
    shuffled, state = letters.copy(), 1
    for at in range(len(letters) - 1, 0, -1):
        state = state * 6364136223846793005 + 1442695040888963407
        other = (state >> 33 & 0x7FFFFFFF) % (at + 1)
        shuffled[at], shuffled[other] = shuffled[other], shuffled[at]
    chance = _repeats(shuffled)
    return _repeats(letters) - chance > 0.08 * len(letters) + 2.5 * np.sqrt(chance + 1)


@njit(cache=True, nogil=True)
def _repeats(letters: np.ndarray) -> int:
    last, repeats, word = np.full(1 << 13, -1, np.int32), 0, 0
    for at, letter in enumerate(letters):
        word = (word << 8 | letter) & 0xFFFFFF
        for length in range(2, min(at + 1, 3) + 1):
            string = word if length == 3 else word & 0xFFFF | 1 << 24
            slot = string * 0x9E3779B1 >> 19 & len(last) - 1
            repeats, last[slot] = repeats + (last[slot] == string), string
    return repeats
