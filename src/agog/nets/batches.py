"""Keeps batches to a few sizes.

On the CPU, oneDNN runs convolutions, bfloat16 products and our larger float32 ones. It compiles
each for every new batch size, which takes milliseconds, and keeps over half a megabyte of it. Its
cache is the whole process's, and so not a library's to limit.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

DIGITS = 4  # in binary: eight sizes to each doubling, and at most an eighth of padding


def usual_size(rows: int) -> int:
    """The least of the few sizes that holds this many rows."""
    step = 1 << max(rows.bit_length() - DIGITS, 0)
    return -(-rows // step) * step


def padded(batch: Tensor) -> Tensor:
    """Add rows of zeros, up to a usual size. Other devices need none."""
    missing = usual_size(rows := batch.shape[0]) - rows
    if not missing or not batch.is_cpu:
        return batch
    return nn.functional.pad(batch, (0, 0) * (batch.ndim - 1) + (0, missing))


def at_usual_size(function: Callable[..., Tensor], *batches: Tensor) -> Tensor:
    """Return `function(*batches)`, for a function that treats each row by itself."""
    if torch.compiler.is_compiling():  # an export takes any size
        return function(*batches)
    rows, outputs = batches[0].shape[0], function(*map(padded, batches))
    return outputs if outputs.shape[0] == rows else outputs[:rows]
