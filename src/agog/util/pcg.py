"""Random numbers for Numba's inner loops: PCG's RXS-M-XS generator, whose state is one word.

It is inlined where a NumPy generator would cost a call for every draw.
"""

import numpy as np
from numba import njit

# For kernels that allocate nothing: counting references to their arrays would dominate their time.
kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]


def new_dice(seed: int | list[int]) -> np.ndarray:
    """Return a generator's state."""
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


@kernel
def roll(dice: np.ndarray) -> np.uint64:
    """Return 64 random bits."""
    word = dice[0]
    dice[0] = word * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    word ^= word >> ((word >> np.uint64(59)) + np.uint64(5))
    word *= np.uint64(12605985483714917081)
    return word ^ (word >> np.uint64(43))


@kernel
def chance(dice: np.ndarray) -> float:
    """Return a number from 0 up to 1."""
    return float(np.int64(roll(dice) >> np.uint64(11))) * 2.0**-53


@kernel
def below(dice: np.ndarray, count: int) -> np.int64:
    """Return a whole number from 0 up to a small `count`."""
    return np.int64(roll(dice) >> np.uint64(32)) * count >> 32
