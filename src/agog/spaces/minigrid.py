"""MiniGrid's view, whose space declares pixels, but which holds three codes for each cell."""

import logging
from dataclasses import replace
from functools import cache

import numpy as np
from gymnasium import spaces

from agog.spaces.parts import Part, part_of

MINIGRID_CODES = (11, 6, 4)  # object, colour, state (or the agent's direction, in the full view)
DOOR, AGENT = 4, 10  # the only objects that have a state
SPARE = np.array(
    [cell for cell in np.ndindex(MINIGRID_CODES) if cell[2] and cell[0] not in (DOOR, AGENT)]
)
SPREAD = (1, 153, 69)  # no two cells of the next few colours, objects and states share a spare


class Picture(spaces.Box):
    """A Box that could be taken for MiniGrid's view, but is known not to hold codes."""


def is_minigrid(space: spaces.Space) -> bool:
    """Whether this is MiniGrid's observation, with or without its mission."""
    return isinstance(space, spaces.Dict) and {"image", "direction"} <= set(space)


def has_view(space: spaces.Space) -> bool:
    """Whether the part "image" is a grid of codes, as far as the space can tell."""
    if not (isinstance(space, spaces.Dict) and is_minigrid(space)):
        return False
    image, direction = space["image"], space["direction"]
    if not isinstance(image, spaces.Box) or isinstance(image, Picture) or image.dtype != np.uint8:
        return False
    if isinstance(direction, spaces.Box) and part_of((), direction).kind != "categories":
        return False
    # Rendered views are whole tiles of 8 pixels or more; grids of codes are at most 25 cells wide.
    shape = image.shape
    return len(shape) == 3 and 3 in shape[::2] and max(shape) <= 25 and shape[1] != 24


def holds_codes(image: np.ndarray) -> bool:
    """Whether most of what one view shows is MiniGrid's own cells."""
    cells = np.moveaxis(image, code_axis(image.shape), -1)
    shown = cells[cells.any(-1)]
    return bool(2 * (shown < MINIGRID_CODES).all(-1).sum() > len(shown))


def as_view(part: Part) -> Part:
    high = _highest_codes(part.shape)
    return replace(part, kind="categories", low=np.zeros_like(high), high=high)


def is_view(part: Part) -> bool:
    grid = part.kind == "categories" and len(part.shape) == 3 and 3 in part.shape[::2]
    return grid and part.path == ("image",) and (part.high == _highest_codes(part.shape)).all()


def with_known_codes(views: np.ndarray) -> np.ndarray:
    """Copy views, giving each cell with a new code a combination that MiniGrid never uses.

    The space allows any byte, but 256 categories for each would slow every ordinary grid.
    """
    views = views.copy()
    cells = np.moveaxis(views, code_axis(views.shape), -1)
    new = (cells >= MINIGRID_CODES).any(-1) & (cells == cells // 1 % np.int16(256)).all(-1)
    if new.any():
        cells[new] = SPARE[cells[new].astype(np.int64) @ SPREAD % len(SPARE)]
        _note_new_codes()
    return views


def code_axis(shape: tuple[int, ...]) -> int:
    return -1 if shape[-1] == 3 else -3


def _highest_codes(shape: tuple[int, ...]) -> np.ndarray:
    codes = np.reshape(MINIGRID_CODES, (3,) if code_axis(shape) == -1 else (3, 1, 1))
    return np.broadcast_to(codes - 1, shape).flatten()


@cache
def _note_new_codes() -> None:
    logging.getLogger("agog").warning(
        "obs['image'] is read as MiniGrid's codes, and has some that MiniGrid lacks. agog tells "
        "about a hundred such kinds of cell apart. If it is a picture, give it another key"
    )
