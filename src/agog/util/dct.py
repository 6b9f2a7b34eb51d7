"""Arrays of weights as a few cosine coefficients (Koutník, Gomez and Schmidhuber, 2010)."""

import math
from functools import lru_cache

import numpy as np
from scipy import fft


@lru_cache(maxsize=32)
def low_frequencies_first(shape: tuple[int, ...]) -> np.ndarray:
    """The flat indices of an array's cells, by the sum of their indices: (i + j, i) in a matrix."""
    return np.argsort(np.indices(shape).sum(0), None, kind="stable")


def expand(coefficients: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Turn [..., count] coefficients into [..., *shape] weights of the same norm."""
    *lead, count = coefficients.shape
    spectrum = np.zeros((*lead, math.prod(shape)), coefficients.dtype)
    spectrum[..., low_frequencies_first(shape)[:count]] = coefficients
    return fft.idctn(spectrum.reshape(*lead, *shape), axes=range(-len(shape), 0), norm="ortho")


def coefficients_of(weights: np.ndarray) -> np.ndarray:
    """The inverse of `expand`, for one array and all of its coefficients."""
    return fft.dctn(weights, norm="ortho").ravel()[low_frequencies_first(weights.shape)]
