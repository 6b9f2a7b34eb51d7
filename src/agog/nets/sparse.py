"""A linear layer on one-hot categories. On the CPU it never builds the one-hot vector."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from agog.nets.hardware import Mirror
from agog.spaces.components import Shape
from agog.util.placement import placed
from agog.util.sizing import afford_weights

MAX_ONE_HOT = 4096

Listed = tuple[np.ndarray, np.ndarray, np.ndarray]


class CategorySum(nn.Module):
    """Sums one learned row for each component's value.

    Value 0 has no row: the next bias stands in for it. Most of a grid is zeros, and costs nothing.
    """

    def __init__(self, sizes: tuple[int, ...], width: int) -> None:
        super().__init__()
        offsets = Shape(tuple(size - 1 for size in sizes)).offsets
        self.offsets = offsets[:-1] - 1
        afford_weights(int(offsets[-1]) * width)
        self.rows = nn.Parameter(torch.randn(max(offsets[-1], 1), width) / len(sizes) ** 0.5)
        self.offsets_mirror, self.scale_mirror = Mirror(), Mirror()

    def forward(self, categories: np.ndarray, input_scale: np.ndarray) -> Tensor:
        """`input_scale` multiplies each component's row."""
        if not (self.rows.is_cpu and isinstance(categories, np.ndarray)):
            return self._on_device(placed(categories, self.rows.device), input_scale)
        return _RowSum.apply(self.rows, list_rows(categories, input_scale, self.offsets))

    def _on_device(self, categories: Tensor, input_scale: np.ndarray) -> Tensor:
        device = categories.device
        index = (categories + torch.as_tensor(self.offsets_mirror(self.offsets, device))).clamp_(
            min=0
        )
        present = (categories > 0) * torch.as_tensor(self.scale_mirror(input_scale, device))
        if categories.is_cpu:  # it is being exported, and every runtime has these operations
            return (self.rows[index] * present[..., None]).sum(1)
        if len(self.rows) > MAX_ONE_HOT:
            return nn.functional.embedding_bag(
                index, self.rows, mode="sum", per_sample_weights=present
            )
        # A GPU multiplies zeros sooner than it sorts the indices for a sparse gradient.
        one_hot = present.new_zeros(len(index), len(self.rows))
        return one_hot.scatter_add_(1, index.long(), present) @ self.rows


class _RowSum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, listed: Listed) -> Tensor:
        context.count, context.listed = len(rows), listed
        return torch.from_numpy(sum_rows(rows.detach().numpy(), *listed))

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None]:
        gradient = spread_rows(grad.contiguous().numpy(), context.count, *context.listed)
        return torch.from_numpy(gradient), None


@njit(cache=True, nogil=True)
def list_rows(categories: np.ndarray, input_scale: np.ndarray, offsets: np.ndarray) -> Listed:
    """Return where each sample's entries start, and each entry's row and gain."""
    starts = np.zeros(len(categories) + 1, np.int64)
    chosen, by = np.empty(categories.size, np.uint32), np.empty(categories.size, np.float32)
    present = np.empty(len(offsets), np.uint32)
    for sample, values in enumerate(categories):
        count = np.uint64(0)
        for at in range(len(values)):
            present[count] = at
            count += np.uint64(values[at] != 0)  # no branch to mispredict
        end = np.uint64(starts[sample])
        for at in present[:count]:
            chosen[end], by[end] = offsets[at] + values[at], input_scale[at]
            end += np.uint64(input_scale[at] != 0)
        starts[sample + 1] = end
    return starts, chosen, by


@njit(cache=True, nogil=True, fastmath=True)
def sum_rows(
    rows: np.ndarray, starts: np.ndarray, chosen: np.ndarray, by: np.ndarray
) -> np.ndarray:
    out = np.zeros((len(starts) - 1, rows.shape[1]), np.float32)
    for sample in range(len(out)):
        first, end = starts[sample], starts[sample + 1]
        fours = end - (end - first) % 4
        for at in range(first, fours, 4):  # four rows at once, to store less often
            a, b, c, d = chosen[at], chosen[at + 1], chosen[at + 2], chosen[at + 3]
            p, q, r, s = by[at], by[at + 1], by[at + 2], by[at + 3]
            for unit in range(rows.shape[1]):
                four = p * rows[a, unit] + q * rows[b, unit] + r * rows[c, unit] + s * rows[d, unit]
                out[sample, unit] += four
        for at in range(fours, end):
            row, gain = chosen[at], by[at]
            for unit in range(rows.shape[1]):
                out[sample, unit] += gain * rows[row, unit]
    return out


@njit(cache=True, nogil=True, fastmath=True)
def spread_rows(
    grad: np.ndarray, count: int, starts: np.ndarray, chosen: np.ndarray, by: np.ndarray
) -> np.ndarray:
    """Return the gradient of all `count` rows, given that of their sums."""
    gradient = np.zeros((count, grad.shape[1]), np.float32)
    for sample in range(len(grad)):
        for at in range(starts[sample], starts[sample + 1]):
            row, gain = chosen[at], by[at]
            for unit in range(grad.shape[1]):
                gradient[row, unit] += gain * grad[sample, unit]
    return gradient
