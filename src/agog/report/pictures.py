"""Observations as pictures where they can be drawn, and else as words."""

import io
from base64 import b64encode
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from agog.spaces import MINIGRID_CODES, Layout, Part
from agog.spaces.components import pooled_shape
from agog.spaces.minigrid import with_known_codes

SIDE = 112  # pixels
GAP = 4
TILE = 16
STRIP = 12  # rows in the picture of a list
MAX_VALUES = 16  # written out for each part
MAX_PNG_BYTES = 800_000  # a larger picture is sent as JPEG
DARK, LIGHT = np.array([[22, 27, 36], [150, 205, 255]])
GRID_COLOURS = ("e5484d", "30b46c", "3e8bff", "a86ee8", "f2cc2e", "8b919c")  # in MiniGrid's order


def is_drawn(part: Part) -> bool:
    """Images, grids and long lists of categories are. Other lists are not."""
    return is_grid(part) or (part.kind == "categories" and len(part.low) > MAX_VALUES)


def is_grid(part: Part) -> bool:
    return sum(length > 1 for length in part.shape) >= 2


def draw(layout: Layout, batch: Any, count: int) -> np.ndarray | None:
    """Return [count, SIDE, width, 3] pictures of a flat batch, with its parts side by side."""
    panels: list[np.ndarray] = []
    for part, values in zip(layout.parts, layout.arrays(batch, (count,), "obs"), strict=True):
        if is_drawn(part) and len(panels) < 6:
            panels += [_fitted(_pixels(part, values)), np.full((count, SIDE, GAP, 3), 128, "u1")]
    return np.concatenate(panels[:-1], 2) if panels else None


def describe(layout: Layout, batch: Any, count: int, everything: bool = False) -> list[str]:
    """Write out, for each of a flat batch, the parts that are not drawn."""
    texts: list[list[str]] = [[] for _ in range(count)]
    for part, values in zip(layout.parts, layout.arrays(batch, (count,), "obs"), strict=True):
        if everything or not is_drawn(part):
            for text, row in zip(texts, values.reshape(count, -1), strict=True):
                style = ".3g" if row.dtype.kind == "f" else "d"
                words = [format(value, style) for value in row[:MAX_VALUES].tolist()]
                text.append(" ".join([part.name, *words, "…" * (len(row) > MAX_VALUES)]).strip())
    return ["; ".join(text[:MAX_VALUES]) for text in texts]


def by_part(layout: Layout, mask: np.ndarray) -> list[tuple[Part, np.ndarray]]:
    """Cut a mask over pooled components into parts; an image's is [channels, rows, columns]."""
    pieces, start, images = [], 0, iter(layout.shape.images)
    for kind in ("categories", "reals", "image"):
        for part in (part for part in layout.parts if part.kind == kind):
            shape = pooled_shape(next(images)) if kind == "image" else part.shape
            pieces.append(
                (part, mask[start : (start := start + int(np.prod(shape)))].reshape(shape))
            )
    return pieces


def plane(part: Part, values: np.ndarray) -> np.ndarray:
    """Flatten a batch of a part's arrays to [batch, rows, columns], as `draw` lays them out."""
    if _is_minigrid(part):
        return _cells(values).mean(-1)
    if not is_grid(part):
        padded = np.pad(values.reshape(len(values), -1), [(0, 0), (0, -len(part.low) % STRIP)])
        return padded.reshape(len(values), -1, STRIP).swapaxes(1, 2)
    values = values.reshape(len(values), *(n for n in values.shape[1:] if n > 1))
    while values.ndim > 3:
        values = values.mean(1 + int(np.argmin(values.shape[1:])))
    return values.reshape(len(values), -1, values.shape[-1])


def tint(strength: np.ndarray, colour: str) -> np.ndarray:
    """Paint a [rows, columns] map, from 0 to 1, in one colour on a clear ground."""
    pixels = np.empty((*strength.shape, 4), np.uint8)
    pixels[..., :3], pixels[..., 3] = list(bytes.fromhex(colour[1:])), 255 * strength
    return pixels


def data_url(pixels: np.ndarray) -> str:
    for kind in ("png", "jpeg"):
        Image.fromarray(pixels).save(file := io.BytesIO(), kind, quality=60, compress_level=4)
        if file.tell() <= MAX_PNG_BYTES or pixels.shape[-1] == 4:
            break
    return f"data:image/{kind};base64,{b64encode(file.getvalue()).decode()}"


def _is_minigrid(part: Part) -> bool:
    codes = set(part.high + 1) if part.kind == "categories" else ()
    return len(part.shape) == 3 and codes == set(MINIGRID_CODES)


def _cells(values: np.ndarray) -> np.ndarray:
    """MiniGrid's [x, y, code], or its transpose, as [row, column, code]."""
    return values.transpose((0, 2, 1, 3) if values.shape[-1] == 3 else (0, 3, 2, 1))


def _pixels(part: Part, values: np.ndarray) -> np.ndarray:
    if part.kind == "image":
        planes = part.planes(values)
        colour = planes.shape[1] == 3 or (planes.shape[1] % 3 == 0 and len(part.shape) == 4)
        planes = planes[:, -3:] if colour else planes[:, [-1] * 3]  # of a stack, the newest
        planes = planes[..., :: 1 + planes.shape[2] // 256, :: 1 + planes.shape[2] // 256]
        if part.high[0] != 255:
            planes = planes * (255 / part.high[0])
        return np.moveaxis(planes, 1, -1).clip(0, 255).astype(np.uint8)
    if _is_minigrid(part):
        return _minigrid_views(_cells(with_known_codes(values)).astype(int))
    levels = plane(part, values.astype(float))
    levels = (levels - levels.min()) / (np.ptp(levels) or 1)
    return (DARK + levels[..., None] * (LIGHT - DARK)).astype(np.uint8)


def _fitted(pictures: np.ndarray) -> np.ndarray:
    height, width = pictures.shape[1:3]
    columns = int(np.clip(round(SIDE * width / height), GAP, 2 * SIDE))
    rows = pictures.take(np.arange(SIDE) * height // SIDE, 1)
    return rows.take(np.arange(columns) * width // columns, 2)


def _minigrid_views(cells: np.ndarray) -> np.ndarray:
    tiles = _tiles()[tuple(np.moveaxis(cells, -1, 0))]
    count, rows, columns = cells.shape[:3]
    if not (cells[..., 0] == 10).any():  # a view from the agent, which stands at the bottom
        tiles[:, -1, columns // 2, _shapes(3)[10]] = 255
    return tiles.transpose(0, 1, 3, 2, 4, 5).reshape(count, rows * TILE, columns * TILE, 3)


def _shapes(state: int) -> list[np.ndarray]:
    """Which pixels each of MiniGrid's objects covers, in the order of their codes."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, TILE)] * 2, indexing="ij")
    square, nothing = np.maximum(abs(x), abs(y)), np.zeros(x.shape, bool)
    door = (square > 0.75) | ((state > 0) & (np.hypot(x - 0.4, y) < 0.2))
    door = [(x > 0.6), door, ~((abs(x - 0.3) < 0.25) & (abs(y) < 0.1)), door][state]
    ring = abs(np.hypot(x, y + 0.4) - 0.3) < 0.14
    key = ring | ((abs(x) < 0.1) & (y > -0.1) & (y < 0.8)) | ((abs(x - 0.2) + abs(y - 0.55)) < 0.25)
    box = (square < 0.75) & ((square > 0.55) | (abs(y) < 0.1))
    arrow = np.rot90((abs(y) < 0.35 * (0.6 - x)) & (x > -0.55), -state)
    lava = np.sin(9 * y + 1.5 * np.sin(6 * x)) < 0.7
    full, ball = ~nothing, np.hypot(x, y) < 0.65
    return [nothing, nothing, full, square < 0.9, door, key, ball, box, full, lava, arrow]


@cache
def _tiles() -> np.ndarray:
    tiles = np.empty((*MINIGRID_CODES, TILE, TILE, 3), np.uint8)
    tiles[:] = 46, 53, 66
    tiles[..., 0, :, :] = tiles[..., 0, :] = 60, 68, 84
    tiles[0] = DARK
    for state in range(MINIGRID_CODES[2]):
        for thing, shape in enumerate(_shapes(state)):
            for code, colour in enumerate(GRID_COLOURS):
                tiles[thing, code, state, shape] = list(bytes.fromhex(colour))
    return tiles
