"""Observations as a user's own network gets them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from agog.spaces import Layout, Part
from agog.spaces.components import Components, pooled_shape


class TensorView:
    """Turns a flat batch of components into a tensor, or into dicts and tuples of tensors.

    Categories are int64 and count from 0. Reals are float32, as given. Pictures are float32
    [batch, channels, height, width], from 0 to 1.

    Attributes:
        space: The space of one such value.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.space = _as_space(layout.nest([_part_space(part) for part in layout.parts]))

    def __call__(self, batch: Components, device: torch.device) -> Any:
        def tensor(values: Any, kind: torch.dtype) -> torch.Tensor:
            return torch.as_tensor(values, device=device).to(kind, copy=True)

        columns = {"categories": tensor(batch.categories, torch.long)}
        columns["reals"] = tensor(batch.reals, torch.float32)
        pictures = (tensor(image, torch.float32) / 255 for image in batch.images)
        return self._nested(columns, pictures)

    def mask(self, pooled: np.ndarray, device: torch.device) -> Any:
        """Spread a mask over pooled components into the same form, as a batch of one."""
        shape, flags = self.layout.shape, torch.as_tensor(pooled[None], device=device)
        grids = [pooled_shape(image) for image in shape.images]
        categories, reals, *cells = flags.split(
            [len(shape.sizes), shape.reals, *(int(np.prod(grid)) for grid in grids)], 1
        )
        pictures = (
            torch.nn.functional.interpolate(each.view(1, *grid).float(), image[1:]).bool()
            for each, grid, image in zip(cells, grids, shape.images, strict=True)
        )
        return self._nested({"categories": categories, "reals": reals}, pictures)

    def _nested(self, columns: dict[str, torch.Tensor], pictures: Iterator[torch.Tensor]) -> Any:
        tensors = []
        for part in self.layout.parts:
            if part.kind == "image":
                tensors.append(next(pictures))
                continue
            values, width = columns[part.kind], len(part.low)
            tensors.append(values[:, :width].reshape(-1, *part.shape))
            columns[part.kind] = values[:, width:]
        return self.layout.nest(tensors)


def _part_space(part: Part) -> spaces.Space:
    if part.kind == "image":
        return spaces.Box(0, 1, part.planes(np.empty(part.shape, bool)).shape)
    low, high = part.low.reshape(part.shape), part.high.reshape(part.shape)
    if part.kind == "reals":
        with np.errstate(over="ignore"):
            return spaces.Box(low.astype(np.float32), high.astype(np.float32), part.shape)
    sizes = high - low + 1
    return spaces.MultiDiscrete(sizes) if part.shape else spaces.Discrete(int(sizes))


def _as_space(tree: Any) -> spaces.Space:
    if isinstance(tree, dict):
        return spaces.Dict({str(key): _as_space(value) for key, value in tree.items()})
    return spaces.Tuple(list(map(_as_space, tree))) if isinstance(tree, tuple) else tree
