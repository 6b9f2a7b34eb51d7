"""Reads the shape in a picture."""

import os

import numpy as np
from PIL import Image, ImageOps

from agog.errors import AgogError

SIZE = 512
FILL = 0.96  # of the frame's radius


def read_silhouette(path: str | os.PathLike) -> np.ndarray:
    """Return the picture's shape as ink from 0 to 1, [SIZE, SIZE], centred in the frame circle."""
    try:
        with Image.open(path) as image:
            image.draft(None, (4 * SIZE, 4 * SIZE))
            return silhouette(ImageOps.exif_transpose(image))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise AgogError(f"cannot draw {path}: {error}") from error


def silhouette(image: Image.Image) -> np.ndarray:
    """The shape is what is opaque, or else the side of a threshold that the border has less of."""
    alpha = (
        np.asarray(image.convert("RGBA").getchannel("A")) if image.has_transparency_data else [0]
    )
    cut_out = np.min(alpha) < 128 <= np.max(alpha)
    levels = np.asarray(alpha if cut_out else image.convert("F"))
    if not np.ptp(levels) > 0:
        raise AgogError("it is all one colour")
    shape = levels > _threshold(levels)
    border = np.concatenate([shape[0], shape[-1], shape[:, 0], shape[:, -1]])
    if not cut_out and border.mean() >= 0.5:
        shape = ~shape
    rows, columns = np.flatnonzero(shape.any(1)), np.flatnonzero(shape.any(0))
    y, x = (rows[0] + rows[-1] + 1) / 2, (columns[0] + columns[-1] + 1) / 2
    widest = np.maximum(x - shape[rows].argmax(1), shape.shape[1] - shape[rows, ::-1].argmax(1) - x)
    half = np.hypot(widest, np.abs(rows + 0.5 - y) + 0.5).max() / FILL
    square = (
        Image.fromarray(shape)
        .convert("L")
        .crop(np.rint([x - half, y - half, x + half, y + half]).tolist())
    )
    return np.asarray(square.resize((SIZE, SIZE), Image.Resampling.BILINEAR)) / 255


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Intersection over union."""
    return float((first & second).sum() / max((first | second).sum(), 1))


def _threshold(levels: np.ndarray) -> float:
    """Otsu's: the split that leaves the two sides' means furthest apart, by weight."""
    counts, edges = np.histogram(levels, 256)
    below = np.cumsum(counts)[:-1] / counts.sum()
    moments = np.cumsum(counts * np.arange(256)) / counts.sum()
    return edges[1 + np.argmax((moments[-1] * below - moments[:-1]) ** 2 / (below * (1 - below)))]
