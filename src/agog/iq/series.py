"""A C-test (Hernández-Orallo and Minaya-Collado, 1998) on a language of ours.

A program is a literal prefix, and then one to four interleaved arithmetic series modulo 26.
"""

import math
from itertools import pairwise, product
from string import ascii_lowercase as LETTERS
from typing import NamedTuple

import numpy as np

MAX_STREAMS = 4
LETTER_BITS = math.log2(len(LETTERS))
AMBIGUITY_BITS = 2.0


class Item(NamedTuple):
    letters: str
    answer: str
    difficulty: float


def complexities(letters: str) -> np.ndarray:
    """For each next letter, the least bits + log2(steps) of a program that writes both."""
    return np.array([_complexity([*map(LETTERS.index, letters + letter)]) for letter in LETTERS])


def graded(letters: str) -> Item | None:
    """The item, or None if a rival explanation within two bits goes on differently."""
    costs = complexities(letters)
    best, rival = np.argsort(costs)[:2]
    clear = costs[rival] - costs[best] > AMBIGUITY_BITS
    return Item(letters, LETTERS[best], float(costs[best])) if clear else None


def generate(count: int, seed: int) -> list[Item]:
    """Distinct items from random programs, the easiest first."""
    rng, items = np.random.default_rng(seed), dict[str, Item]()
    while len(items) < count:
        streams, reach = rng.integers(1, MAX_STREAMS + 1), rng.choice([1, 3, 7])
        prefix = rng.integers(26, size=rng.choice([0, 0, 1, 2, 3]))
        starts, strides = rng.integers(26, size=streams), rng.integers(-reach, reach + 1, streams)
        body = (starts + np.outer(range(6), strides)).ravel()[: 3 * streams + rng.integers(1, 4)]
        *shown, answer = (LETTERS[number % 26] for number in [*prefix, *body])
        item = graded("".join(shown))
        if item is not None and item.answer == answer:
            items[item.letters] = item
    return sorted(items.values(), key=lambda item: item.difficulty)


def _complexity(numbers: list[int]) -> float:
    """A letter of the prefix takes one step to write, and one of a series two."""
    least = math.inf
    for prefix, streams in product(range(len(numbers)), range(1, MAX_STREAMS + 1)):
        bits = _gamma_bits(prefix + 1) + (prefix + streams) * LETTER_BITS + math.log2(MAX_STREAMS)
        for first in range(prefix, prefix + streams):
            if bits >= least:
                break
            strides = {(b - a + 13) % 26 - 13 for a, b in pairwise(numbers[first::streams])} or {0}
            bits += _gamma_bits(2 * abs(strides.pop()) + 1) + (math.inf if strides else 0)
        least = min(least, bits + math.log2(2 * len(numbers) - prefix))
    return least


def _gamma_bits(number: int) -> int:
    return 2 * number.bit_length() - 1
