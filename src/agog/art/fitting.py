"""Finds a drawing of a silhouette within a number of bits."""

import math

import numpy as np
from contourpy import contour_generator

from agog.art.arcs import Chain
from agog.art.drawing import MAX_BITS, Drawing
from agog.art.silhouette import overlap
from agog.art.tracing import trace
from agog.settings import checked

MIN_BITS = 64
TOLERANCES = 0.0004, 0.12  # the finest is a tenth of a pixel
ROUNDS = 12
LEAST_WORTH = 50  # an outline is left out if its area is worth fewer bits than this
BITS_PER_LENGTH = 0.3  # a floor on a chain's bits, for each tolerance of its length


def fit(ink: np.ndarray, bits: int) -> Drawing:
    """Draw `ink`, a square of values from 0 to 1 that lies within the frame circle.

    A bit is given a price in area, and the price is raised or lowered until the drawing fits.
    """
    checked("bits", bits, int, low=MIN_BITS, high=MAX_BITS)
    centres = (2 * np.arange(-1, len(ink) + 1) + 1) / len(ink) - 1
    lines = contour_generator(centres, -centres, np.pad(ink, 1)).lines(0.5)
    outlines = [np.asarray(line) for line in lines]
    areas = np.array(
        [abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2 for x, y in map(np.transpose, outlines)]
    )
    lengths = np.array([np.hypot(*np.diff(outline, axis=0).T).sum() for outline in outlines])

    (fine, coarse), best, best_overlap = TOLERANCES, Drawing(()), 0.0
    for _ in range(ROUNDS):
        tolerance = math.sqrt(fine * coarse)
        least_bits = BITS_PER_LENGTH * lengths / tolerance
        kept = np.flatnonzero(areas > np.maximum(LEAST_WORTH, least_bits) * tolerance**2)
        if least_bits[kept].sum() + LEAST_WORTH * len(kept) / 2 > bits:
            fine = tolerance
            continue
        chains = (_traced(outlines[index], tolerance) for index in kept)
        drawing = Drawing(tuple(chain for chain in chains if chain is not None))
        if drawing.bits > bits:
            fine = tolerance
            continue
        coarse = tolerance
        if (score := overlap(drawing.raster(len(ink)), ink > 0.5)) > best_overlap:
            best, best_overlap = drawing, score
    return best


def _traced(outline: np.ndarray, tolerance: float) -> Chain | None:
    """A search that meets a dead end is tried again, the other way round and more loosely."""
    attempts = (trace(outline[:: (-1) ** k], tolerance * 1.2**k) for k in range(6))
    return next((chain for chain in attempts if chain is not None), None)
