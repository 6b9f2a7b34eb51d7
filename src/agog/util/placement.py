"""Arrays stay NumPy on the CPU, where Numba reads them, and are tensors on any other device.

PyTorch is imported only once there is such a device, since it takes a second.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import torch


def placed(values: Any, device: "torch.device") -> Any:
    """Return `values` itself for the CPU, and otherwise a tensor on the device."""
    if device.type == "cpu" or not isinstance(values, np.ndarray):
        return values
    import torch

    # CUDA has read the source by the time this returns, and need not finish its queue first.
    source = torch.from_numpy(np.require(values, requirements=["C", "W"]))
    return source.to(device, non_blocking=device.type == "cuda")


def placed_together(arrays: Sequence[np.ndarray], device: "torch.device") -> Sequence[Any]:
    """Place several arrays of one type in one copy: the rows of each minibatch, say."""
    if device.type == "cpu":
        return arrays
    return placed(np.concatenate(arrays), device).split([len(array) for array in arrays])


def joined(parts: Sequence[Any], axis: int = 0) -> Any:
    """Concatenate arrays; if there is a tensor among them, on its device."""
    for part in parts:
        if not isinstance(part, np.ndarray):
            import torch

            return torch.cat([placed(other, part.device) for other in parts], axis)
    return np.concatenate(parts, axis)
