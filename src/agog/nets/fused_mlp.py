"""A trunk and its normalised layers as one operation, for the CPU.

On networks this small, PyTorch spends longer between its operations than in them. The parameters
stay in their modules, which compute the same function wherever this does not apply.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from agog.nets.input_encoder import InputEncoder
from agog.nets.linear import carried_back, product, summed_outer
from agog.nets.sparse import list_rows, spread_rows, sum_rows
from agog.spaces.components import Components

EPSILON = 1e-5  # nn.LayerNorm's
MIN_ROWS = 64  # below this, calling PyTorch costs more than it saves
WIDE = 32  # narrower products gain less from bfloat16 than converting costs


class FusedMLP:
    """Calls `trunk` and then each of `stacks`, which `mlp` built with its norms."""

    def __init__(self, trunk: InputEncoder, *stacks: nn.Sequential) -> None:
        self.trunk, self.stacks = trunk, stacks
        self.offsets = trunk.categories.offsets if trunk.categories else np.zeros(0, np.int32)
        absent = torch.zeros(0, len(trunk.bias))
        # Then for each layer: the norm's gain and shift, and the product's weight and bias.
        self.parameters = (
            trunk.bias,
            trunk.categories.rows if trunk.categories else absent,
            trunk.reals.weight if trunk.reals else absent.T,
            *(parameter for stack in stacks for parameter in stack.parameters()),
        )
        self._address, self._arrays = 0, [np.empty(0)]

    def __call__(self, batch: Components, input_scale: np.ndarray | None = None) -> Tensor:
        on_host = self.parameters[0].is_cpu and isinstance(batch.categories, np.ndarray)
        if self.trunk.images or not on_host:
            hidden = self.trunk(batch, input_scale)
            for stack in self.stacks:
                hidden = stack(hidden)
            return hidden.float()
        kind = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        if torch.is_grad_enabled():
            return _Pass.apply(self, batch, input_scale, kind, *self.parameters)
        return torch.from_numpy(self.forward(batch, input_scale, kind, None))

    def forward(
        self,
        batch: Components,
        input_scale: np.ndarray | None,
        kind: torch.dtype,
        tape: list[Any] | None,
    ) -> np.ndarray:
        """Multiply in `kind`. With a `tape`, put on it what `backward` needs."""
        bias, rows, weight, *layers = self._views()
        input_scale = (
            self.trunk.unit_scale
            if input_scale is None
            else input_scale.astype(np.float32, copy=False)
        )
        split = len(self.offsets)
        listed = list_rows(batch.categories, input_scale[:split], self.offsets) if split else ()
        reals = self.trunk.moments.standardise(batch.reals) * input_scale[split:]
        hidden = sum_rows(rows, *listed) if split else np.zeros((len(reals), len(bias)), "f")
        if reals.size:
            hidden += _times(reals, weight, kind)[0]
        if tape is not None:
            tape.append((listed, reals))
        for at in range(0, len(layers), 4):
            gain, shift, weight, next_bias = layers[at : at + 4]
            normal = hidden
            active, scales = _normalise(normal, bias, gain, shift)
            (hidden, factors), bias = _times(active, weight, kind), next_bias
            if tape is not None:
                tape.append((normal, active, scales, factors))
        return hidden + bias

    def backward(self, given: Tensor, kind: torch.dtype, tape: Sequence[Any]) -> list[Any]:
        """Return each parameter's gradient, given that of the outputs."""
        _, rows, _, *layers = self._views()
        grad, of_bias, of_layers = given.contiguous().numpy(), given.sum(0), list[Tensor]()
        for at, (normal, active, scales, factors) in reversed(list(enumerate(tape[1:]))):
            gain, _, weight, _ = layers[4 * at : 4 * at + 4]
            inputs, matrix = factors or _as_kind(kind, weight.shape, active, weight)
            left = torch.from_numpy(grad).to(inputs.dtype)
            of_layers[:0] = summed_outer(left, inputs).float(), of_bias
            grad = carried_back(left, matrix).float().numpy()
            # A layer's bias is added in the next norm, which so finds its gradient.
            sums = _normalise_backward(grad, normal, active, scales, gain)
            of_bias, *of_layers[:0] = map(torch.from_numpy, sums)
        (listed, reals), of_rows, of_weight = tape[0], None, None
        if listed:
            of_rows = torch.from_numpy(spread_rows(grad, len(rows), *listed))
        if reals.size:
            left, right = _as_kind(kind, (grad.shape[1], reals.shape[1]), grad, reals)
            of_weight = summed_outer(right, left).float().T
        return [of_bias, of_rows, of_weight, *of_layers]

    def _views(self) -> list[np.ndarray]:
        # An optimiser, or a copy, gives the parameters new storage.
        if self._address != self.parameters[0].data_ptr():
            self._address = self.parameters[0].data_ptr()
            self._arrays = [parameter.detach().numpy() for parameter in self.parameters]
        return self._arrays


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        network: FusedMLP,
        batch: Components,
        input_scale: Any,
        kind: torch.dtype,
        *_: Any,
    ) -> Tensor:
        context.network, context.kind, context.tape = network, kind, []
        return torch.from_numpy(network.forward(batch, input_scale, kind, context.tape))

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Any, ...]:
        return None, None, None, None, *context.network.backward(grad, context.kind, context.tape)


def _as_kind(kind: torch.dtype, shape: Sequence[int], *arrays: np.ndarray) -> list[Tensor]:
    """The arrays as tensors, for products with a weight of this shape."""
    kind = kind if min(shape) >= WIDE else torch.float32
    return [torch.from_numpy(array).to(kind) for array in arrays]


def _times(
    inputs: np.ndarray, weight: np.ndarray, kind: torch.dtype
) -> tuple[np.ndarray, list[Tensor]]:
    """Return the product with the weight's transpose, and the factors if they were converted."""
    if len(inputs) < MIN_ROWS:
        return _small_product(inputs, weight), []
    left, right = factors = _as_kind(kind, weight.shape, inputs, weight)
    if left.dtype == torch.bfloat16:
        return product(left, right, None).float().numpy(), factors
    if len(weight) < WIDE:
        return _small_product(inputs, weight), factors
    if weight.shape[1] < WIDE:
        # Autocast leaves alone a product that is given its output.
        return torch.mm(left, right.T, out=left.new_empty(len(left), len(right))).numpy(), factors
    return product(left, right, None).numpy(), factors


@njit(cache=True, nogil=True, fastmath=True)
def _small_product(inputs: np.ndarray, weight: np.ndarray) -> np.ndarray:
    last = len(inputs) - 1
    out = np.empty((len(inputs), len(weight)), np.float32)
    for a in range(0, len(inputs), 4):  # four rows share each load of a weight
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        first, second, third, fourth = inputs[a], inputs[b], inputs[c], inputs[d]
        for unit in range(len(weight)):
            p = q = r = s = np.float32(0)
            for at in range(weight.shape[1]):
                value = weight[unit, at]
                p, q = p + value * first[at], q + value * second[at]
                r, s = r + value * third[at], s + value * fourth[at]
            out[a, unit], out[b, unit], out[c, unit], out[d, unit] = p, q, r, s
    return out


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _normalise(
    hidden: np.ndarray, bias: np.ndarray, gain: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add the bias and standardise each row in place. Returns the activations, and the scales."""
    active, scales = np.empty_like(hidden), np.empty(len(hidden), np.float32)
    width = hidden.shape[1]
    for row in range(len(hidden)):
        mean = power = np.float32(0)
        for at in range(width):
            mean += hidden[row, at] + bias[at]
        mean /= np.float32(width)
        for at in range(width):
            hidden[row, at] += bias[at] - mean
            power += hidden[row, at] * hidden[row, at]
        scale = np.float32(1) / np.sqrt(power / np.float32(width) + np.float32(EPSILON))
        for at in range(width):
            hidden[row, at] *= scale
        for at in range(width):
            active[row, at] = max(hidden[row, at] * gain[at] + shift[at], np.float32(0))
        scales[row] = scale
    return active, scales


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _normalise_backward(
    grad: np.ndarray, normal: np.ndarray, active: np.ndarray, scales: np.ndarray, gain: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Carry `grad` back in place. Returns the gradients of the bias, the gain and the shift."""
    width = grad.shape[1]
    of_bias, of_gain, of_shift = np.zeros_like(gain), np.zeros_like(gain), np.zeros_like(gain)
    for row in range(len(grad)):
        mean = along = np.float32(0)
        for at in range(width):
            grad[row, at] *= np.float32(active[row, at] > 0)
        for at in range(width):
            of_shift[at] += grad[row, at]
            of_gain[at] += grad[row, at] * normal[row, at]
            mean += grad[row, at] * gain[at]
            along += grad[row, at] * gain[at] * normal[row, at]
        mean, along, scale = mean / np.float32(width), along / np.float32(width), scales[row]
        for at in range(width):
            grad[row, at] = scale * (grad[row, at] * gain[at] - mean - along * normal[row, at])
            of_bias[at] += grad[row, at]
    return of_bias, of_gain, of_shift
