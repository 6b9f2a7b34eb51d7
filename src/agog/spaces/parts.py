"""Cuts a Gymnasium space into its arrays, and says of what kind each is."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from agog.errors import AgogError, choose, unknown

MAX_CODES = 32  # an integer Box with at most this many values holds codes, not quantities
MIN_IMAGE_SIDE = 16  # smaller arrays gain nothing from convolutions
NEWEST = slice(-1, None)
READABLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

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
    unrounded: bool = False  # an image is held as floats, not bytes

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    def __str__(self) -> str:
        words = [self.name, self.kind, str(self.shape), "from", _brief(self.low)]
        words += ["to", _brief(self.high), "channels last" * self.channels_last]
        return " ".join(filter(None, [*words, "newest frame" * self.newest_frame]))

    def meaning(self, with_bounds: bool) -> tuple:
        """What must stay the same for a trained network to fit. The width of a type need not."""
        ranged = with_bounds or self.kind != "reals"
        bounds = [_rounded(bound).tolist() for bound in (self.low, self.high) if ranged]
        return self.path, self.kind, self.shape, self.channels_last, self.newest_frame, bounds

    def planes(self, values: np.ndarray) -> np.ndarray:
        """Arrange images as [..., channels, height, width], with stacked frames as channels."""
        lead = values.shape[: values.ndim - len(self.shape)]
        if self.newest_frame:
            last = self.channels_last and len(self.shape) == 3
            values = values[(slice(None),) * (values.ndim - 1 if last else len(lead)) + (NEWEST,)]
        if self.channels_last:  # in words that a tensor knows too
            values = values.swapaxes(-1, -2).swapaxes(-2, -3)
        return values.reshape(*lead, prod(values.shape[len(lead) : -2]), *values.shape[-2:])


def _rounded(bound: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return bound.astype(np.float32) if bound.dtype.kind == "f" else bound


def _brief(bound: np.ndarray) -> str:
    """A long bound is abridged, and its checksum shows when two such differ."""
    values = _rounded(bound)
    if len(np.unique(values)) == 1:
        return str(values[0])
    rest = f" ... #{zlib.crc32(values.tobytes()):08x}" if len(values) > 8 else ""
    return f"[{' '.join(map(str, values[:8]))}{rest}]"


def joined_box(first: Any, second: Any) -> spaces.Box | None:
    """Two flat Boxes of floats as one, or None if they are not that."""
    for box in (first, second):
        if not (isinstance(box, spaces.Box) and len(box.shape) == 1 and box.dtype.kind == "f"):
            return None
    low, high = np.append(first.low, second.low), np.append(first.high, second.high)
    return spaces.Box(low.astype(first.dtype), high.astype(first.dtype), dtype=first.dtype)


def leaves_of(space: spaces.Space, path: Path) -> Iterator[tuple[Path, spaces.Space]]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space):  # equal Dict spaces can order their keys differently
            yield from leaves_of(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space):
            yield from leaves_of(child, (*path, index))
    else:
        yield path, space


def selected(
    leaves: dict[Path, Any], keys: Sequence[str], what: str = "observation key"
) -> dict[Path, Any]:
    names = {p: {".".join(map(str, p[: n + 1])) for n in range(len(p))} for p in leaves}
    known = set().union(*names.values())
    if not keys:
        raise AgogError("the observation has no parts to use")
    for key in keys:
        if str(key) not in known:
            raise unknown(what, key, sorted(known))
    return {path: leaf for path, leaf in leaves.items() if names[path] & set(map(str, keys))}


def part_of(path: Path, space: spaces.Space) -> Part:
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


def is_image(part: Part) -> bool:
    if part.kind != "reals" or not 2 <= len(part.shape) <= 4:
        return False
    scaled = not part.low.any() and (np.all(part.high == 255) or np.all(part.high == 1))
    small_table = len(part.shape) == 2 and part.dtype != "uint8" and prod(part.shape) < 64 * 64
    return bool(scaled) and not small_table and sorted(part.shape)[-2] >= MIN_IMAGE_SIDE


def as_image(part: Part, channels: str | None, newest_frame: bool) -> Part:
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
        unrounded=part.dtype != "uint8",
    )
