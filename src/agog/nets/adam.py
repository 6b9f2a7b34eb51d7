"""Adam over one flat buffer.

For small networks torch.optim spends more time on bookkeeping than on arithmetic, and its first
step imports the compiler, which takes over a second.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.errors import AgogError
from agog.util.sizing import afford_weights

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-6


class Adam(Stateful):
    """Adam with gradient clipping. Build it once the parameters are on their device.

    A parameter that the loss does not reach has a gradient of zero.
    """

    saved = ("exp_avg", "exp_avg_sq", "steps")

    def __init__(
        self, parameters: Iterable[nn.Parameter], lr: float, max_norm: float = float("inf")
    ) -> None:
        self.parameters = [p for p in dict.fromkeys(parameters) if p.requires_grad]
        if not self.parameters:
            raise AgogError("the network has no parameters to train")
        if other := {parameter.dtype for parameter in self.parameters} - {torch.float32}:
            raise AgogError(f"a network's parameters must be torch.float32, not {other.pop()}")
        afford_weights(sum(parameter.numel() for parameter in self.parameters))
        self.lr, self.max_norm = lr, max_norm
        self.values = torch.cat([parameter.detach().flatten() for parameter in self.parameters])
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
        self._grads: list[Any] = [parameter.grad for parameter in self.parameters]

    def _gather(self) -> None:
        """Take back each `.grad` that was replaced, as after a module's `zero_grad()`."""
        for parameter, ours in zip(self.parameters, self._grads, strict=True):
            if parameter.grad is not ours:
                ours.zero_().add_(0 if parameter.grad is None else parameter.grad)
                parameter.grad = ours

    def minimise(self, loss: Tensor) -> None:
        """Take one step down the gradient of `loss`."""
        self._gather()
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
        self._gather()
        buffers = self.values, self.gradient, self.exp_avg, self.exp_avg_sq, self.steps.view(1)
        if self.values.is_cpu:
            arguments: Any = *map(Tensor.numpy, buffers), float(self.lr), float(self.max_norm)
            _step(*arguments)
        else:
            _step_on_device(*buffers, self.lr, self.max_norm)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _step(
    values: np.ndarray,
    grad: np.ndarray,
    exp_avg: np.ndarray,
    exp_avg_sq: np.ndarray,
    steps: np.ndarray,
    lr: float,
    max_norm: float,
) -> None:
    """One pass over the buffers, where PyTorch's public operations would make ten."""
    f, power = np.float32, np.float32(0)
    if max_norm < np.inf:
        for at in range(len(grad)):
            power += grad[at] * grad[at]
    steps[0] += 1
    clip = f(1 / max(1, np.sqrt(power) / max_norm))
    size, unbias = f(lr / (1 - BETA1 ** steps[0])), f((1 - BETA2 ** steps[0]) ** -0.5)
    for at in range(len(values)):
        clipped = grad[at] * clip
        mean = f(BETA1) * exp_avg[at] + f(1 - BETA1) * clipped
        square = f(BETA2) * exp_avg_sq[at] + f(1 - BETA2) * clipped * clipped
        exp_avg[at], exp_avg_sq[at] = mean, square
        values[at] -= size * mean / (np.sqrt(square) * unbias + f(EPSILON))


def _step_on_device(
    values: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    steps: Tensor,
    lr: float,
    max_norm: float,
) -> None:
    """The same step, with nothing read back to the host."""
    if max_norm < np.inf:
        grad = grad / (grad.norm() / max_norm).clamp_(min=1)
    steps += 1
    exp_avg.lerp_(grad, 1 - BETA1)
    exp_avg_sq.mul_(BETA2).addcmul_(grad, grad, value=1 - BETA2)
    root = (exp_avg_sq / (1 - BETA2**steps)).sqrt_().add_(EPSILON)
    values.addcdiv_(exp_avg, root.mul_(1 - BETA1**steps), value=-lr)
