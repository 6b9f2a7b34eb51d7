"""How many bits it takes to write a network's weights down."""

import numpy as np

from agog.util import dct


def integer_bits(values: np.ndarray) -> float:
    """The length of a two-part code: how often each value occurs, then the values under that."""
    levels, counts = np.unique(values, return_counts=True)
    gaps = np.append(2 * np.abs(levels[:1]) + 1, np.diff(levels))
    table = np.concatenate([[len(levels) + 1], gaps, counts])
    elias_gamma = 2 * np.floor(np.log2(table)) + 1
    return float(elias_gamma.sum() + (counts * np.log2(values.size / counts)).sum())


def coded(weights: np.ndarray, step: float) -> tuple[np.ndarray, float]:
    """Return the weights as a decoder would get them, and the length of their code.

    Either the weights or their cosine coefficients are rounded to multiples of `step`, whichever
    is shorter. One bit says which. The coefficients stop at the last that is not zero.
    """
    matrix = weights.reshape(len(weights), -1)
    direct = np.rint(matrix / step)
    cosines = np.trim_zeros(np.rint(dct.coefficients_of(matrix) / step), "b")
    direct_bits, cosine_bits = integer_bits(direct), integer_bits(cosines)
    chosen = direct if direct_bits <= cosine_bits else dct.expand(cosines, matrix.shape)
    return (chosen * step).reshape(weights.shape), 1 + min(direct_bits, cosine_bits)
