"""A linear layer that is quick without gradients on any CPU."""

import torch
from torch import Tensor, nn

MIN_ROWS = 64  # below this, starting oneDNN costs more than it saves
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()


class Linear(nn.Linear):
    """PyTorch sends float32 products to MKL, which runs at half oneDNN's speed on AMD's CPUs."""

    def forward(self, inputs: Tensor) -> Tensor:
        return self.added_to(self.bias, inputs)

    def added_to(self, total: Tensor, inputs: Tensor) -> Tensor:
        """Return `total` plus the product. A bias is added within the product, in one pass."""
        if total is not None and total.ndim > 1:
            return total + self.added_to(self.bias, inputs)
        return product(inputs, self.weight, total)


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`nn.functional.linear`, by the quicker library."""
    large = _HAS_ONEDNN and inputs.is_cpu and inputs.numel() >= MIN_ROWS * weight.shape[1]
    if not large or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return nn.functional.linear(inputs, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
