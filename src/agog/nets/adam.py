"""Adam over one flat buffer.

For small networks torch.optim spends more time on bookkeeping than on arithmetic, and its first
step imports the compiler, which takes over a second.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.util.sizing import afford_weights


class Adam(Stateful):
    """Adam with gradient clipping. Build it once the parameters are on their device."""

    saved = ("exp_avg", "exp_avg_sq", "steps")

    def __init__(
        self, parameters: Iterable[nn.Parameter], lr: float, max_norm: float = float("inf")
    ) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        afford_weights(sum(parameter.numel() for parameter in self.parameters))
        self.lr, self.max_norm = lr, max_norm
        self.values = nn.utils.parameters_to_vector(self.parameters).detach()
        self.gradient = torch.zeros_like(self.values)
        self.exp_avg = torch.zeros_like(self.values)
        self.exp_avg_sq = torch.zeros_like(self.values)
        self.steps = self.values.new_zeros(())
        self._share_buffers()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Copying a parameter gives it storage of its own.
        vars(self).update(state)
        self._share_buffers()

    def _share_buffers(self) -> None:
        sizes = [parameter.numel() for parameter in self.parameters]
        slices = zip(self.values.split(sizes), self.gradient.split(sizes), strict=True)
        for parameter, (values, gradient) in zip(self.parameters, slices, strict=True):
            parameter.data = values.view_as(parameter)
            parameter.grad = gradient.view_as(parameter)

    def minimise(self, loss: Tensor) -> None:
        """Take one step down the gradient of `loss`."""
        self.gradient.zero_()
        loss.backward(inputs=self.parameters)
        self.step()

    def step_with_multiplier(self, part: Tensor, lr_multiplier: Tensor) -> None:
        """Like `step`, but `part` of a parameter goes `lr_multiplier` times as far."""
        before = part.clone()
        self.step()
        part.lerp_(before, 1 - lr_multiplier)

    def step(self) -> None:
        """Take one step down the gradient that the parameters hold."""
        excess = None
        if self.max_norm < float("inf"):
            excess = (self.gradient.dot(self.gradient).sqrt() / self.max_norm).clamp(min=1)
        self.steps += 1
        torch._fused_adam_(
            [self.values],
            [self.gradient],
            [self.exp_avg],
            [self.exp_avg_sq],
            [],
            [self.steps],
            lr=self.lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-6,
            amsgrad=False,
            maximize=False,
            grad_scale=excess,
        )
