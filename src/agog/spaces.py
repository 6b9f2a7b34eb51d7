"""Turns any Gymnasium space into typed components, once, and checks data against it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from agog.components import Components, Shape
from agog.errors import AgogError, choose, unknown
from agog.transitions import to_numpy

MAX_CATEGORIES = 1_000_000  # summed over a space's components
MAX_CODES = 32  # an integer Box with at most this many values holds codes, not quantities
MIN_IMAGE_SIDE = 16  # smaller arrays gain nothing from convolutions
WIDE = 128  # reals
MINIGRID_CODES = (11, 6, 4)  # object, colour, state (or the agent's direction, in the full view)

Path = tuple[str | int, ...]


@dataclass(frozen=True, eq=False)
class Part:
    """One array of a space: `kind` is "categories", "reals" or "image"."""

    path: Path
    kind: str
    shape: tuple[int, ...]
    dtype: str
    low: np.ndarray  # flat; a single value for an image
    high: np.ndarray
    channels_last: bool = False
    newest_frame: bool = False

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    def planes(self, values: np.ndarray) -> np.ndarray:
        """Arrange images as [..., channels, height, width], with stacked frames as channels."""
        lead = values.shape[: values.ndim - len(self.shape)]
        if self.newest_frame:
            frame_axis = -1 if self.channels_last and len(self.shape) == 3 else len(lead)
            values = values.take([-1], frame_axis)
        if self.channels_last:
            values = np.moveaxis(values, -1, -3)
        return values.reshape(*lead, prod(values.shape[len(lead) : -2]), *values.shape[-2:])


class Layout:
    """Where each component of a space lies, and of what kind it is."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = tuple(parts)
        ranges = [part.high - part.low + 1 for part in self._of("categories")]
        if sum(sizes.sum(dtype=float) for sizes in ranges) > MAX_CATEGORIES:
            raise AgogError(f"the space has more than {MAX_CATEGORIES:,} categories in all")
        # Wide observations are costly to copy. Narrowing float64 must wait until it is centred.
        narrow = all(np.can_cast(part.dtype, np.float32) for part in self._of("reals"))
        wide = sum(len(part.low) for part in self._of("reals")) > WIDE
        self.real_type = np.float32 if narrow and wide else np.float64
        self.shape = Shape(
            tuple(int(size) for sizes in ranges for size in sizes),
            sum(prod(part.shape) for part in self._of("reals")),
            tuple(part.planes(np.empty(part.shape, bool)).shape for part in self._of("image")),
        )

    @classmethod
    def of_observations(
        cls,
        space: spaces.Space,
        keys: Sequence[str] | None = None,
        channels: str | None = None,
        newest_frame: bool = False,
    ) -> "Layout":
        """Lay out one env's observation space.

        Args:
            space: The space.
            keys: The parts of a Dict or Tuple to use, as dotted names. By default, all.
            channels: "first" or "last". By default an image's smaller end holds its channels.
            newest_frame: Images are stacks of frames; use only the newest.
        """
        leaves = dict(_leaves(space, ()))
        minigrid = is_minigrid(space)
        if keys is not None:
            leaves = _select(leaves, [keys] if isinstance(keys, str) else keys)
        elif minigrid and leaves.pop(("mission",), None) is not None:
            logging.getLogger("agog").warning("agog leaves out MiniGrid's 'mission' text")
        if not leaves:
            raise AgogError("the observation has no parts to use")
        parts = []
        for path, leaf in leaves.items():
            part = _part(path, leaf)
            if minigrid and path == ("image",) and _is_minigrid_view(part):
                part = _as_minigrid_view(part)
            elif _is_image(part):
                part = _as_image(part, channels, newest_frame)
            parts.append(part)
        return cls(parts)

    @classmethod
    def of_actions(cls, space: spaces.Space) -> "Layout":
        """Lay out one env's action space. Whole numbers are always categories."""
        parts = [_part(path, leaf) for path, leaf in _leaves(space, ())]
        return cls(
            [replace(p, kind="reals" if "float" in p.dtype else "categories") for p in parts]
        )

    def describe(self) -> list[dict[str, Any]]:
        """Plain data from which `from_description` rebuilds this layout."""
        return [vars(part) for part in self.parts]

    @classmethod
    def from_description(cls, description: Sequence[Mapping[str, Any]]) -> "Layout":
        tuples = [{key: tuple(part[key]) for key in ("path", "shape")} for part in description]
        return cls([Part(**{**a, **b}) for a, b in zip(description, tuples, strict=True)])

    def __str__(self) -> str:
        return ", ".join(f"{p.name} {p.kind} {p.shape}".strip() for p in self.parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and (str(self), self.shape) == (str(other), other.shape)

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The declared lowest and highest value of each real component."""
        reals = self._of("reals")
        low, high = [part.low for part in reals], [part.high for part in reals]
        return np.concatenate([np.zeros(0), *low]), np.concatenate([np.zeros(0), *high])

    def arrays(self, batch: Any, lead: tuple[int, ...], field: str) -> list[np.ndarray]:
        """Pick each part's array out of `batch`, as given, and check that it is [*lead, ...]."""
        found = []
        for part in self.parts:
            values = batch
            for key in part.path:
                try:
                    values = values[key]
                except (KeyError, IndexError, TypeError):
                    raise AgogError(f"{field} lacks the key {part.name!r}") from None
            found.append(numbers(values, lead + part.shape, _label(field, part)))
        return found

    def split(
        self, batch: Any, lead: tuple[int, ...], field: str = "obs", valid: np.ndarray | None = None
    ) -> Components:
        """Check a batch whose leading axes are `lead`, and copy it into components.

        Rows that `valid` marks false may hold anything, and come back as a legal value.
        """
        categories, reals, images = [], [], []
        for part, values in zip(self.parts, self.arrays(batch, lead, field), strict=True):
            if valid is not None:
                values = values.copy()
                values[~valid] = part.low.reshape(part.shape) if part.kind == "categories" else 0
            if values.dtype.kind == "f":
                check_finite(values, lead, _label(field, part))
            if part.kind == "image":
                images.append(_bytes(part, values))
                continue
            values = values.reshape(*lead, len(part.low))
            if part.kind == "reals":
                reals.append(values)
            else:
                categories.append(_codes(part, values, _label(field, part)))
        return Components(
            _joined(categories, lead, np.int32), _joined(reals, lead, self.real_type), tuple(images)
        )

    def join(self, components: Components) -> Any:
        """The inverse of `split`, for a layout without images."""
        lead, used, arrays = components.categories.shape[:-1], {"categories": 0, "reals": 0}, []
        for part in self.parts:
            start = used[part.kind]
            used[part.kind] += len(part.low)
            values = getattr(components, part.kind)[..., start : used[part.kind]]
            values = values + part.low if part.kind == "categories" else values
            arrays.append(values.reshape(lead + part.shape).astype(part.dtype))
        return self.nest(arrays)

    def nest(self, arrays: Sequence[Any]) -> Any:
        """The inverse of `arrays`: put one array for each part into dicts and tuples."""
        return _nest(dict(zip((part.path for part in self.parts), arrays, strict=True)))

    def _of(self, kind: str) -> list[Part]:
        return [part for part in self.parts if part.kind == kind]


def is_minigrid(space: spaces.Space) -> bool:
    """Whether this is MiniGrid's observation, with or without its mission."""
    return isinstance(space, spaces.Dict) and {"image", "direction"} <= set(space)


def joined_box(first: Any, second: Any) -> spaces.Box | None:
    """Two flat Boxes of floats as one, or None if they are not that."""
    for box in (first, second):
        if not (isinstance(box, spaces.Box) and len(box.shape) == 1 and box.dtype.kind == "f"):
            return None
    low, high = np.append(first.low, second.low), np.append(first.high, second.high)
    return spaces.Box(low.astype(first.dtype), high.astype(first.dtype), dtype=first.dtype)


def numbers(values: Any, shape: tuple[int, ...], label: str) -> np.ndarray:
    """View `values` as an array of numbers with exactly this shape, or raise."""
    array = to_numpy(values)
    if array.dtype.kind not in "biuf":
        raise AgogError(f"{label} must be an array of numbers, not {type(values).__name__}")
    if array.shape != shape:
        raise AgogError(f"{label} has shape {array.shape}, but {shape} was expected")
    return array


def check_finite(values: np.ndarray, lead: tuple[int, ...], label: str) -> None:
    """Raise at the first NaN or infinity, naming its env and step."""
    if not np.isfinite(values).all():
        bad = ~np.isfinite(values)
        raise AgogError(f"{label} holds {values[bad][0]}{_place(bad, len(lead))}")


def _place(bad: np.ndarray, lead_axes: int) -> str:
    index = np.argwhere(bad)[0][:lead_axes]
    axes = zip(("env", "step"), index[::-1], strict=False)
    return "".join(f", at {axis} {position}" for axis, position in axes)


def _label(field: str, part: Part) -> str:
    return f"{field}[{part.name!r}]" if part.path else field


def _codes(part: Part, values: np.ndarray, label: str) -> np.ndarray:
    bad = (values < part.low) | (values > part.high)
    if values.dtype.kind == "f":
        bad |= values != np.round(values)
    if bad.any():
        column = np.argwhere(bad)[0][-1]
        raise AgogError(
            f"{label} holds {values[bad][0]}{_place(bad, bad.ndim - 1)}; its space allows "
            f"whole numbers from {part.low[column]} to {part.high[column]}"
        )
    return values - part.low if part.low.any() else values


def _bytes(part: Part, values: np.ndarray) -> np.ndarray:
    if values.dtype != np.uint8 or part.high[0] != 255:
        values = np.clip(np.rint(values * (255 / float(part.high[0]))), 0, 255)
    return np.array(part.planes(values), np.uint8, order="C")


def _joined(columns: list[np.ndarray], lead: tuple[int, ...], dtype: type) -> np.ndarray:
    if len(columns) > 1:
        return np.ascontiguousarray(np.concatenate(columns, -1, dtype=dtype, casting="unsafe"))
    return columns[0].astype(dtype, order="C") if columns else np.empty((*lead, 0), dtype)


def _leaves(space: spaces.Space, path: Path) -> Iterator[tuple[Path, spaces.Space]]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space):  # equal Dict spaces can order their keys differently
            yield from _leaves(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space):
            yield from _leaves(child, (*path, index))
    else:
        yield path, space


def _nest(arrays: dict[Path, Any]) -> Any:
    if () in arrays:
        return arrays[()]
    children = {
        head: _nest({path[1:]: values for path, values in arrays.items() if path[0] == head})
        for head in dict.fromkeys(path[0] for path in arrays)
    }
    return tuple(children.values()) if list(children) == [*range(len(children))] else children


def _select(leaves: dict[Path, spaces.Space], keys: Sequence[str]) -> dict[Path, spaces.Space]:
    names = {p: {".".join(map(str, p[: n + 1])) for n in range(len(p))} for p in leaves}
    known = set().union(*names.values())
    for key in keys:
        if str(key) not in known:
            raise unknown("observation key", key, sorted(known))
    return {path: leaf for path, leaf in leaves.items() if names[path] & set(map(str, keys))}


def _part(path: Path, space: spaces.Space) -> Part:
    low: Any
    high: Any
    kind = "categories"
    if isinstance(space, spaces.Discrete):
        low, high = space.start, int(space.start) + int(space.n) - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start.astype(np.int64) + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    elif isinstance(space, spaces.Box):
        low, high = space.low.astype(float), space.high.astype(float)
        if space.dtype.kind == "f" or (high - low).max(initial=0) >= MAX_CODES:
            kind = "reals"
    else:
        name = ".".join(map(str, path))
        raise AgogError(
            f"{name or 'the space'} is a {type(space).__name__}, which agog cannot read. It reads "
            "Box, Discrete, MultiDiscrete and MultiBinary, and Dicts and Tuples of them; "
            "choose such parts with keys=[...] (--keys on the command line)"
        )
    dtype = np.int64 if kind == "categories" else np.float64
    low, high = np.ravel(low).astype(dtype), np.ravel(high).astype(dtype)
    return Part(path, kind, tuple(space.shape or ()), str(space.dtype), low, high)


def _is_minigrid_view(part: Part) -> bool:
    if len(part.shape) != 3 or 3 not in part.shape[::2] or part.dtype != "uint8":
        return False
    # Rendered views are whole tiles of 8 pixels or more; grids of codes are at most 25 cells wide.
    return max(part.shape) <= 25 and part.shape[1] != 24


def _as_minigrid_view(part: Part) -> Part:
    """MiniGrid declares pixels, but holds codes."""
    codes = np.reshape(MINIGRID_CODES, (3,) if part.shape[2] == 3 else (3, 1, 1))
    high = np.broadcast_to(codes - 1, part.shape).flatten()
    return replace(part, kind="categories", low=np.zeros_like(high), high=high)


def _is_image(part: Part) -> bool:
    if part.kind != "reals" or not 2 <= len(part.shape) <= 4:
        return False
    scaled = not part.low.any() and (np.all(part.high == 255) or np.all(part.high == 1))
    small_table = len(part.shape) == 2 and part.dtype != "uint8" and prod(part.shape) < 64 * 64
    return bool(scaled) and not small_table and sorted(part.shape)[-2] >= MIN_IMAGE_SIDE


def _as_image(part: Part, channels: str | None, newest_frame: bool) -> Part:
    flat = len(part.shape) == 2
    last = not flat and part.shape[-1] < part.shape[-3]
    if channels is not None:
        last = choose("channels", channels, {"first": False, "last": not flat})
    return replace(
        part,
        kind="image",
        low=part.low[:1],
        high=part.high[:1],
        channels_last=last,
        newest_frame=newest_frame and not flat,
    )
