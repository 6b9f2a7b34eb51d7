"""A linear layer on one-hot categories. On the CPU it never builds the one-hot vector."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from agog.components import Shape
from agog.nets.hardware import Mirror
from agog.placement import placed

MAX_ONE_HOT = 4096


class CategorySum(nn.Module):
    """Sums one learned row for each component's value.

    Value 0 has no row: the next bias stands in for it. Most of a grid is zeros, and costs nothing.
    """

    def __init__(self, sizes: tuple[int, ...], width: int) -> None:
        super().__init__()
        offsets = Shape(tuple(size - 1 for size in sizes)).offsets
        self.offsets = offsets[:-1] - 1
        self.rows = nn.Parameter(torch.randn(max(offsets[-1], 1), width) / len(sizes) ** 0.5)
        self.offsets_mirror, self.gains_mirror = Mirror(), Mirror()

    def forward(self, categories: np.ndarray, gains: np.ndarray) -> Tensor:
        """`gains` multiplies each component's row."""
        if not self.rows.is_cpu:
            return self._on_device(placed(categories, self.rows.device), gains)
        if torch.is_grad_enabled():
            return _RowSum.apply(self.rows, categories, gains, self.offsets)
        return torch.from_numpy(
            sum_rows(self.rows.detach().numpy(), categories, gains, self.offsets)
        )

    def _on_device(self, categories: Tensor, gains: np.ndarray) -> Tensor:
        device = categories.device
        index = (categories + self.offsets_mirror(self.offsets, device)).clamp_(min=0)
        present = (categories > 0) * self.gains_mirror(gains, device)
        if len(self.rows) > MAX_ONE_HOT:
            return nn.functional.embedding_bag(
                index, self.rows, mode="sum", per_sample_weights=present
            )
        # A GPU multiplies zeros sooner than it sorts the indices for a sparse gradient.
        one_hot = present.new_zeros(len(index), len(self.rows))
        return one_hot.scatter_add_(1, index.long(), present) @ self.rows


class _RowSum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, *inputs: np.ndarray) -> Tensor:
        context.inputs = len(rows), *inputs
        return torch.from_numpy(sum_rows(rows.detach().numpy(), *inputs))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        spread = spread_rows(gradient.contiguous().numpy(), *context.inputs)
        return torch.from_numpy(spread), None, None, None


@njit(inline="always")
def _list_rows(
    values: np.ndarray, gains: np.ndarray, offsets: np.ndarray, listed: np.ndarray, by: np.ndarray
) -> int:
    count = np.uint32(0)
    for at in range(len(values)):
        listed[count], by[count] = offsets[at] + values[at], gains[at]
        count += np.uint32((values[at] != 0) & (gains[at] != 0))  # no branch to mispredict
    return np.int64(count)  # type: ignore[return-value]


@njit(cache=True, nogil=True, fastmath=True)
def sum_rows(
    rows: np.ndarray, categories: np.ndarray, gains: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    width = rows.shape[1]
    out = np.zeros((len(categories), width), np.float32)
    listed, by = np.zeros(len(offsets) + 4, np.uint32), np.zeros(len(offsets) + 4, np.float32)
    for sample in range(len(categories)):
        count = _list_rows(categories[sample], gains, offsets, listed, by)
        listed[count : count + 4], by[count : count + 4] = 0, 0
        for at in range(0, count, 4):  # four rows at once, to store less often
            a, b, c, d = listed[at], listed[at + 1], listed[at + 2], listed[at + 3]
            p, q, r, s = by[at], by[at + 1], by[at + 2], by[at + 3]
            for unit in range(width):
                four = p * rows[a, unit] + q * rows[b, unit] + r * rows[c, unit] + s * rows[d, unit]
                out[sample, unit] += four
    return out


@njit(cache=True, nogil=True, fastmath=True)
def spread_rows(
    gradient: np.ndarray, count: int, categories: np.ndarray, gains: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    width = gradient.shape[1]
    out = np.zeros((count, width), np.float32)
    listed, by = np.empty(len(offsets), np.uint32), np.empty(len(offsets), np.float32)
    for sample in range(len(categories)):
        for at in range(_list_rows(categories[sample], gains, offsets, listed, by)):
            row, gain = listed[at], by[at]
            for unit in range(width):
                out[row, unit] += gain * gradient[sample, unit]
    return out
