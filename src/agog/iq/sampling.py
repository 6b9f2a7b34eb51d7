"""Draws environment programs, and sorts them into strata."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from agog.iq import machine as bf
from agog.iq.machine import SYMBOLS
from agog.util.pcg import below, kernel

POINTLESS = ("+-", "-+", "<>", "><", "[]")
TRIALS, TRIAL_STEPS, SETTLING = 5, 200, 4
POOL = 3  # programs screened for each one played
MAX_STRATA, MIN_STRATUM = 20, 20
REJECTED = -1.0


class Sample(NamedTuple):
    programs: list[str]
    seeds: list[int]
    strata: np.ndarray


def sample(count: int, seed: int) -> Sample:
    """Screen a larger pool, sort it by how much the actions matter, and draw evenly from it."""
    rng = np.random.default_rng(seed)
    pool = sorted(islice(screened(rng), POOL * count), key=lambda each: each[1])
    parts = int(np.clip(count // MIN_STRATUM, 1, MAX_STRATA))
    strata = np.arange(count) * parts // count
    shuffled = np.lexsort([rng.random(len(pool)), strata.repeat(POOL)])
    programs = [pool[index][0] for index in shuffled[::POOL]]
    return Sample(programs, rng.integers(2**62, size=count).tolist(), strata)


def screened(rng: np.random.Generator) -> Iterator[tuple[str, float]]:
    """Yield programs that are fit to play, each with how far its reward follows the actions."""
    machine, dice = bf.new_machine(), rng.integers(2**63, size=1, dtype=np.uint64)
    rewards, sums = np.zeros(TRIAL_STEPS), np.zeros((2, 2, SYMBOLS))
    for program in _drawn(rng):
        for pair in POINTLESS:
            program = program.replace(pair, "")
        if "," in program and "." in program and len(program) <= bf.MAX_INSTRUCTIONS:
            bf.load(machine, program)
            if (control := _screen(machine, dice, rewards, sums)) != REJECTED:
                yield program, control


def _drawn(rng: np.random.Generator) -> Iterator[str]:
    """Cut an endless random text at each unmatched `]`, which is twice as likely as the rest."""
    letters, rest = np.frombuffer(f"{bf.ALPHABET}]".encode(), np.uint8), np.zeros(0, np.uint8)
    while True:
        text = np.append(rest, rng.choice(letters, 2048))
        depth = np.cumsum((text == ord("[")).astype(int) - (text == ord("]")))
        lowest = np.minimum.accumulate(np.append(0, depth))
        text[np.diff(lowest) < 0] = ord(" ")
        *programs, unfinished = text.tobytes().decode().split(" ")
        rest = np.frombuffer(unfinished.encode(), np.uint8)
        yield from programs


@kernel
def _screen(machine: Any, dice: Any, rewards: Any, sums: Any) -> float:
    """Play at random. Returns REJECTED, or the spread of mean reward over the last two actions."""
    for lag, action in np.ndindex(2, SYMBOLS):
        sums[lag, 0, action], sums[lag, 1, action] = 0.0, 1e-9
    varies = False
    for trial in range(TRIALS):
        bf.restart(machine, below(dice, np.int64(1 << 30)))
        previous = np.int64(bf.MID)
        for step in range(TRIAL_STEPS):
            action = below(dice, np.int64(SYMBOLS))
            outcome = bf.interact(machine, action)
            if outcome == bf.OVERRUN:
                return REJECTED
            reward = bf.reward_of(outcome)
            varies |= trial > 0 and step >= SETTLING and reward != rewards[step]
            rewards[step] = reward
            for lag, cause in enumerate((action, previous)):
                sums[lag, 0, cause] += reward
                sums[lag, 1, cause] += 1
            previous = action
    control = 0.0
    for lag in range(2):
        low, high = np.inf, -np.inf
        for action in range(SYMBOLS):
            mean = sums[lag, 0, action] / sums[lag, 1, action]
            low, high = min(low, mean), max(high, mean)
        control += (high - low) / (1 + 3 * lag)
    return control if varies else REJECTED
