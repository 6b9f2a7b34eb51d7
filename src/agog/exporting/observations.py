"""What `agog.spaces` does to an observation in NumPy and Numba, in a form that can be traced."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.spaces import Layout, Part, minigrid
from agog.spaces.components import Components, cell_side, shrinking


def split(layout: Layout, arrays: Sequence[Tensor]) -> Any:
    """`Layout.split`, for one batch of each part. It checks nothing."""
    batch = arrays[0].shape[0]
    categories, reals, images = [], [], []
    for part, values in zip(layout.parts, arrays, strict=True):
        if part.kind == "image":
            images.append(_pixels(part, values))
        elif part.kind == "reals":
            reals.append(values.double().reshape(batch, len(part.low)))
        else:
            codes = _known_codes(values.long()) if minigrid.is_view(part) else values.long()
            codes = codes.reshape(batch, len(part.low)) - torch.tensor(part.low)
            categories.append(codes)
    return Components(
        joined(categories, batch, torch.long), joined(reals, batch, torch.float64), tuple(images)
    )


def pooled(obs: Any, pixels: int) -> Any:
    """`Components.pooled`, with the images of `Components.shrunk`."""
    reals, images = [obs.reals], []
    for image in obs.images:
        reals.append(_averaged(image, cell_side(image.shape[1:])).flatten(1).double())
        if (side := shrinking(image.shape[1:], pixels)) > 1:
            cells = 255 * _averaged(image, side)
            image = cells.round() if image.dtype == torch.uint8 else cells
        images.append(image)
    return Components(
        obs.categories, joined(reals, obs.reals.shape[0], torch.float64), tuple(images)
    )


def joined(columns: Sequence[Tensor], batch: int, kind: torch.dtype) -> Any:
    """Put [batch, width] tensors side by side. There may be none."""
    wide = [column.to(kind) for column in columns if column.shape[1]]
    return torch.cat(wide, 1) if wide else torch.zeros(batch, 0, dtype=kind)


def _known_codes(views: Tensor) -> Tensor:
    axis = minigrid.code_axis(views.shape)
    cells, spare = views.movedim(axis, -1), torch.tensor(minigrid.SPARE)
    new = (cells >= torch.tensor(minigrid.MINIGRID_CODES)).any(-1, keepdim=True)
    spares = spare[(cells * torch.tensor(minigrid.SPREAD)).sum(-1) % len(spare)]
    return torch.where(new, spares, cells).movedim(-1, axis)


def _pixels(part: Part, values: Any) -> Any:
    planes: Any = part.planes(values)
    if part.dtype == "uint8":
        return planes
    scaled = planes.float() * float(np.float32(255 / part.high[0]))
    return scaled if part.unrounded else scaled.round().clamp(0, 255).to(torch.uint8)


def _averaged(images: Tensor, side: int) -> Tensor:
    # To the last bit: a cell that never changed in training is divided by a deviation of 1e-8.
    height, width = images.shape[2:]
    whole = nn.functional.pad(images.double(), (0, -width % side, 0, -height % side))
    sums = whole.unflatten(3, (-1, side)).unflatten(2, (-1, side)).sum((3, 5))
    return (sums / (255 * side * side)).float()
