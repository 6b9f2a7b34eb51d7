"""Observations and actions as typed components. Nothing above this asks about spaces."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import njit

from agog.util.placement import joined, placed

if TYPE_CHECKING:
    import torch

POOLED_VALUES = 1024  # an image is averaged down to about this many values


@dataclass(frozen=True)
class Shape:
    """How many components there are of each kind.

    Attributes:
        sizes: The number of values of each categorical component.
        reals: The number of real components.
        images: (channels, height, width) of each image.
    """

    sizes: tuple[int, ...] = ()
    reals: int = 0
    images: tuple[tuple[int, int, int], ...] = ()

    def __add__(self, other: "Shape") -> "Shape":
        return Shape(self.sizes + other.sizes, self.reals + other.reals, self.images + other.images)

    @property
    def offsets(self) -> np.ndarray:
        """Where each categorical component begins in a one-hot vector; last, its length."""
        return np.cumsum((0, *self.sizes), dtype=np.int32)

    @property
    def width(self) -> int:
        """The number of categories and reals. A mask over components has this length."""
        return len(self.sizes) + self.reals

    @property
    def pixels(self) -> int:
        """The number of values in the images."""
        return sum(int(np.prod(image)) for image in self.images)

    def pooled(self) -> "Shape":
        """The shape of `Components.pooled`."""
        cells = sum(int(np.prod(pooled_shape(image))) for image in self.images)
        return Shape(self.sizes, self.reals + cells)

    def unpooled(self, mask: np.ndarray) -> "Components":
        """Spread a mask over pooled components to one observation's, pixel by pixel."""
        start, images = self.width, []
        for image in self.images:
            grid, side = pooled_shape(image), cell_side(image)
            cells = mask[start : (start := start + int(np.prod(grid)))].reshape(grid)
            images.append(cells.repeat(side, 2).repeat(side, 1)[:, : image[1], : image[2]])
        return Components(mask[: len(self.sizes)], mask[len(self.sizes) : self.width], (*images,))

    def shrunk(self, pixels: int) -> "Shape":
        """The shape of `Components.shrunk`."""
        images = tuple(_in_cells(image, shrinking(image, pixels)) for image in self.images)
        return Shape(self.sizes, self.reals, images)


@dataclass
class Components:
    """A batch of observations or actions, with any leading axes.

    Attributes:
        categories: int32 [..., components], counted from 0.
        reals: [..., components], as given: float64, or float32 for a wide space of that type.
        images: Each [..., channels, height, width], from 0 to 255: uint8, or else float32.
    """

    categories: np.ndarray
    reals: np.ndarray
    images: tuple[np.ndarray, ...] = ()

    def __len__(self) -> int:
        return len(self.categories)

    def __getitem__(self, index: Any) -> "Components":
        """Index the leading axes."""
        images = tuple(image[index] for image in self.images)
        return Components(self.categories[index], self.reals[index], images)

    def __setitem__(self, index: Any, rows: "Components") -> None:
        self.categories[index], self.reals[index] = rows.categories, rows.reals
        for image, new in zip(self.images, rows.images, strict=True):
            image[index] = new

    def to(self, device: "torch.device") -> "Components":
        """Itself for the CPU; otherwise tensors on the device, to index and to give to networks."""
        if device.type == "cpu":
            return self
        images = tuple(placed(image, device) for image in self.images)
        return Components(placed(self.categories, device), placed(self.reals, device), images)

    def beside(self, other: "Components") -> "Components":
        """Both sets of components as one, with the shape `self's + other's`."""
        return Components(
            joined([self.categories, other.categories], -1),
            joined([self.reals, other.reals], -1),
            self.images + other.images,
        )

    def masked(self, kept: "Components") -> "Components":
        """Zero whatever is false in `kept`, which is one observation's worth of flags."""
        images = zip(self.images, kept.images, strict=True)
        return Components(
            self.categories * kept.categories,
            self.reals * kept.reals,
            tuple(image if flags.all() else image * flags for image, flags in images),
        )

    def flat(self) -> "Components":
        """Merge the leading axes into one."""
        rows = int(np.prod(self.categories.shape[:-1]))
        return Components(
            self.categories.reshape(rows, self.categories.shape[-1]),
            self.reals.reshape(rows, self.reals.shape[-1]),
            tuple(image.reshape(rows, *image.shape[-3:]) for image in self.images),
        )

    def pooled(self) -> "Components":
        """Replace each image by the brightness, from 0 to 1, of a coarse grid of its cells."""
        return self._pooled if self.images else self

    @cached_property
    def _pooled(self) -> "Components":
        # Kept, since the engine, its reward and their updates all ask about one block.
        reals = [self.reals] if self.reals.shape[-1] else []
        for image in self.flat().images:
            cells = _averaged(image, cell_side(image.shape[1:]))
            reals.append(cells.reshape(*self.reals.shape[:-1], np.prod(cells.shape[1:])))
        return Components(self.categories, np.concatenate(reals, -1))

    def shrunk(self, pixels: int) -> "Components":
        """Average each image of a flat batch down to about so many pixels. 0 keeps them all."""
        images = list(self.images)
        for at, image in enumerate(images):
            if (side := shrinking(image.shape[1:], pixels)) > 1:
                cells = 255 * _averaged(image, side)
                images[at] = np.rint(cells).astype(np.uint8) if image.dtype == np.uint8 else cells
        return Components(self.categories, self.reals, tuple(images))

    @staticmethod
    def concatenate(blocks: Sequence["Components"]) -> "Components":
        """Join along the first axis."""
        return Components(
            joined([block.categories for block in blocks]),
            joined([block.reals for block in blocks]),
            tuple(map(joined, zip(*(block.images for block in blocks), strict=True))),
        )


def cell_side(image: Sequence[int]) -> int:
    return int(np.ceil(np.sqrt(np.prod(image) / POOLED_VALUES)))


def pooled_shape(image: Sequence[int]) -> tuple[int, int, int]:
    """The (channels, rows, columns) of cells that an image of this shape is pooled to."""
    return _in_cells(image, cell_side(image))


def shrinking(image: Sequence[int], pixels: int) -> int:
    return int(np.ceil(np.sqrt(image[1] * image[2] / pixels))) if pixels else 1


def _in_cells(image: Sequence[int], side: int) -> tuple[int, int, int]:
    return image[0], -(-image[1] // side), -(-image[2] // side)


def _averaged(images: np.ndarray, side: int) -> np.ndarray:
    cells = np.zeros((len(images), *_in_cells(images.shape[1:], side)), np.float32)
    sums = np.empty(images.shape[-1], np.int32 if images.dtype == np.uint8 else np.float64)
    _average_cells(np.ascontiguousarray(images), side, sums, cells)
    return cells


@njit(cache=True, nogil=True)
def _average_cells(images: np.ndarray, side: int, sums: np.ndarray, cells: np.ndarray) -> None:
    height, width = images.shape[2:]
    for image, channel, row in np.ndindex(cells.shape[:3]):
        sums[:] = 0
        for y in range(row * side, min(height, (row + 1) * side)):
            line = images[image, channel, y]
            for x in range(width):
                sums[x] += line[x]
        for column in range(cells.shape[3]):
            total = 0
            for x in range(column * side, min(width, (column + 1) * side)):
                total += sums[x]
            cells[image, channel, row, column] = total / (255 * side * side)
