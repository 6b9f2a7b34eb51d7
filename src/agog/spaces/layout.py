"""Where each component of a space lies: from batches to components, and back."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from agog.checkpoint import COUNT, Array, Either, confirm, expect, within
from agog.errors import AgogError
from agog.spaces.components import Components, Shape
from agog.spaces.minigrid import as_view, has_view, is_minigrid
from agog.spaces.parts import Part, Path, as_image, is_image, leaves_of, part_of, selected
from agog.spaces.values import as_pixels, check_finite, label_of, numbers, side_by_side, write_codes

MAX_CATEGORIES = 1_000_000  # summed over a space's components
WIDE = 128  # reals
PART = {
    "path": [Either(int, str)],
    "kind": frozenset({"categories", "reals", "image"}),
    "shape": [COUNT],
    "dtype": frozenset(np.dtype(code).name for code in "?bhiqBHIQefdg"),
    "channels_last": bool,
    "newest_frame": Either(int, bool),
}


class Layout:
    """Where each component of a space lies, and of what kind it is.

    Two are equal if their values mean the same. An action is scaled to its bounds, so those count;
    the bounds of `observed` reals do not.
    """

    def __init__(self, parts: Sequence[Part], observed: bool = False) -> None:
        self.parts, self.observed = tuple(parts), observed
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
        leaves = dict(leaves_of(space, ()))
        if keys is not None:
            leaves = selected(leaves, [keys] if isinstance(keys, str) else keys)
        elif is_minigrid(space) and leaves.pop(("mission",), None) is not None:
            logging.getLogger("agog").warning("agog leaves out MiniGrid's 'mission' text")
        if not leaves:
            raise AgogError("the observation has no parts to use")
        parts = []
        for path, leaf in leaves.items():
            part = part_of(path, leaf)
            if path == ("image",) and has_view(space):
                part = as_view(part)
            elif is_image(part):
                part = as_image(part, channels, newest_frame)
            parts.append(part)
        return cls(parts, observed=True)

    @classmethod
    def of_actions(cls, space: spaces.Space) -> "Layout":
        """Lay out one env's action space. Whole numbers are always categories."""
        parts = [part_of(path, leaf) for path, leaf in leaves_of(space, ())]
        return cls(
            [replace(p, kind="reals" if "float" in p.dtype else "categories") for p in parts]
        )

    def describe(self) -> list[dict[str, Any]]:
        """Plain data from which `from_description` rebuilds this layout."""
        return [
            {key: value for key, value in vars(part).items() if key in PART or value is not False}
            for part in self.parts
        ]

    @classmethod
    def from_description(cls, description: Sequence[Mapping[str, Any]]) -> "Layout":
        expect(description, [PART], "spaces")
        with within("spaces"):
            for part in description:
                size = 1 if part["kind"] == "image" else prod(part["shape"])
                bounds = Either(Array(np.int64, size), Array(np.float64, size))
                expect(part, {"low": bounds, "high": bounds})
                expect(part.get("unrounded", False), bool, "unrounded")
                confirm((part["low"] <= part["high"]).all(), "have crossed bounds")
            tuples = [{key: tuple(part[key]) for key in ("path", "shape")} for part in description]
            return cls([Part(**{**a, **b}) for a, b in zip(description, tuples, strict=True)])

    def __str__(self) -> str:
        return ", ".join(map(str, self.parts))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Layout):
            return False
        bounds = not (self.observed or other.observed)
        return [p.meaning(bounds) for p in self.parts] == [p.meaning(bounds) for p in other.parts]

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
            found.append(numbers(values, lead + part.shape, label_of(field, part)))
        return found

    def split(
        self, batch: Any, lead: tuple[int, ...], field: str = "obs", valid: np.ndarray | None = None
    ) -> Components:
        """Check a batch whose leading axes are `lead`, and copy it into components.

        Rows that `valid` marks false may hold anything, and come back as a legal value.
        """
        categories = np.empty((prod(lead), len(self.shape.sizes)), np.int32)
        written, reals, images = 0, [], []
        for part, values in zip(self.parts, self.arrays(batch, lead, field), strict=True):
            if valid is not None:
                values = values.copy()
                values[~valid] = part.low.reshape(part.shape) if part.kind == "categories" else 0
            if values.dtype.kind == "f":
                check_finite(values, lead, label_of(field, part))
            if part.kind == "image":
                images.append(as_pixels(part, values, label_of(field, part)))
                continue
            values = values.reshape(*lead, len(part.low))
            if part.kind == "reals":
                reals.append(values)
            else:
                write_codes(part, values, label_of(field, part), categories, written)
                written += len(part.low)
        return Components(
            categories.reshape(*lead, written),
            side_by_side(reals, lead, self.real_type),
            tuple(images),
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

    def nest_flags(self, flags: Components) -> Any:
        """Arrange a flag for each component as one observation is. Unused frames are false."""
        used, images, arrays = {"categories": 0, "reals": 0}, iter(flags.images), []
        for part in self.parts:
            array = np.zeros(prod(part.shape), bool)
            if part.kind == "image":
                array[part.planes(np.arange(array.size).reshape(part.shape))] = next(images)
            else:
                array[:] = getattr(flags, part.kind)[used[part.kind] :][: array.size]
                used[part.kind] += array.size
            arrays.append(array.reshape(part.shape))
        return self.nest(arrays)

    def nest(self, arrays: Sequence[Any]) -> Any:
        """The inverse of `arrays`: put one array for each part into dicts and tuples."""
        return _nest(dict(zip((part.path for part in self.parts), arrays, strict=True)))

    def _of(self, kind: str) -> list[Part]:
        return [part for part in self.parts if part.kind == kind]


def _nest(arrays: dict[Path, Any]) -> Any:
    if () in arrays:
        return arrays[()]
    children = {
        head: _nest({path[1:]: values for path, values in arrays.items() if path[0] == head})
        for head in dict.fromkeys(path[0] for path in arrays)
    }
    return tuple(children.values()) if list(children) == [*range(len(children))] else children
