"""A linear layer that is quick without gradients on any CPU."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.backends.cpu import get_cpu_capability

from agog.nets.batches import at_usual_size, padded
from agog.util.sizing import afford_weights

MIN_PRODUCTS = 3_000_000  # below this, starting oneDNN costs more than it saves
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and get_cpu_capability().startswith("AVX")


class Linear(nn.Linear):
    """PyTorch sends float32 products to MKL, which runs at half oneDNN's speed on AMD's CPUs."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        afford_weights(in_features * out_features)
        super().__init__(in_features, out_features, bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.added_to(self.bias, inputs)

    def added_to(self, total: Tensor, inputs: Tensor) -> Tensor:
        """Return `total` plus the product. A bias is added within the product, in one pass."""
        if total is not None and total.ndim > 1:
            return total + self.added_to(self.bias, inputs)
        return product(inputs, self.weight, total)


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`nn.functional.linear`, by the quicker library."""
    multiply: Callable[..., Tensor]
    if inputs.dtype == torch.bfloat16 or torch.is_autocast_enabled("cpu"):
        multiply = nn.functional.linear
    elif not torch.is_grad_enabled() and _suits_onednn(inputs, weight):
        multiply = _by_onednn
    else:
        return nn.functional.linear(inputs, weight, bias)
    if inputs.ndim != 2:
        rows = inputs.reshape(-1, inputs.shape[-1])
        return product(rows, weight, bias).view(*inputs.shape[:-1], len(weight))
    return at_usual_size(lambda rows: multiply(rows, weight, bias), inputs)


def _suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    # Copying the inputs pays only if each is used many times.
    large = len(weight) >= 32 and inputs.numel() * len(weight) >= MIN_PRODUCTS
    return large and _HAS_ONEDNN and inputs.is_cpu and inputs.dtype == torch.float32


def _by_onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return nn.functional.linear(inputs.to_mkldnn(), weight, bias).to_dense()


def summed_outer(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`, as for a weight's gradient."""
    return padded(left).T @ padded(right) if left.dtype == torch.bfloat16 else left.T @ right


def carried_back(grad: Tensor, weight: Tensor) -> Tensor:
    """`slope @ weight`: the slope at a product's inputs."""
    if grad.dtype == torch.bfloat16:
        return at_usual_size(lambda rows: rows @ weight, grad)
    return grad @ weight
