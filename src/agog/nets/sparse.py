"""A linear layer on one-hot categories that never builds the one-hot vector."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from agog.components import Shape


class CategorySum(nn.Module):
    """Sums one learned row for each component's value.

    Value 0 has no row: the next bias stands in for it. Most of a grid is zeros, and costs nothing.
    """

    def __init__(self, sizes: tuple[int, ...], width: int) -> None:
        super().__init__()
        offsets = Shape(tuple(size - 1 for size in sizes)).offsets
        self.offsets = offsets[:-1] - 1
        self.rows = nn.Parameter(torch.randn(max(offsets[-1], 1), width) / len(sizes) ** 0.5)

    def forward(self, categories: np.ndarray) -> Tensor:
        if not self.rows.is_cpu:
            index = torch.as_tensor((categories + self.offsets).clip(0), device=self.rows.device)
            present = torch.as_tensor(categories > 0).to(self.rows)
            return nn.functional.embedding_bag(
                index, self.rows, mode="sum", per_sample_weights=present
            )
        if torch.is_grad_enabled():
            return _RowSum.apply(self.rows, categories, self.offsets)
        return torch.from_numpy(_sum_rows(self.rows.detach().numpy(), categories, self.offsets))


class _RowSum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, categories: np.ndarray, offsets: np.ndarray) -> Tensor:
        context.inputs = len(rows), categories, offsets
        return torch.from_numpy(_sum_rows(rows.detach().numpy(), categories, offsets))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        spread = _spread_rows(gradient.contiguous().numpy(), *context.inputs)
        return torch.from_numpy(spread), None, None


@njit(inline="always")
def _list_rows(values: np.ndarray, offsets: np.ndarray, listed: np.ndarray) -> int:
    count = 0
    for component in range(len(values)):
        listed[count] = offsets[component] + values[component]
        count += values[component] != 0  # no branch to mispredict
    return count


@njit(cache=True, nogil=True)
def _sum_rows(rows: np.ndarray, categories: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    width = rows.shape[1]
    out = np.zeros((len(categories), width), np.float32)
    listed = np.empty(len(offsets), np.uint32)
    for sample in range(len(categories)):
        count = _list_rows(categories[sample], offsets, listed)
        whole = count - count % 4
        for at in range(0, whole, 4):
            a, b, c, d = listed[at], listed[at + 1], listed[at + 2], listed[at + 3]
            for unit in range(width):
                out[sample, unit] += rows[a, unit] + rows[b, unit] + rows[c, unit] + rows[d, unit]
        for at in range(whole, count):
            a = listed[at]
            for unit in range(width):
                out[sample, unit] += rows[a, unit]
    return out


@njit(cache=True, nogil=True)
def _spread_rows(
    gradient: np.ndarray, row_count: int, categories: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    width = gradient.shape[1]
    out = np.zeros((row_count, width), np.float32)
    listed = np.empty(len(offsets), np.uint32)
    for sample in range(len(categories)):
        for at in range(_list_rows(categories[sample], offsets, listed)):
            row = listed[at]
            for unit in range(width):
                out[row, unit] += gradient[sample, unit]
    return out
