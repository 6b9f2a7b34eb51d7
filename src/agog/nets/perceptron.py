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

from agog.components import Components
from agog.nets.linear import MIN_ROWS, product
from agog.nets.sparse import spread_rows, sum_rows
from agog.nets.trunk import Trunk

EPSILON = 1e-5  # nn.LayerNorm's
WIDE = 32  # narrower products gain less from bfloat16 than converting costs


class Perceptron:
    """Calls `trunk` and then each of `stacks`, which `mlp` built with its norms."""

    def __init__(self, trunk: Trunk, *stacks: nn.Sequential) -> None:
        self.trunk, self.stacks = trunk, stacks
        self.offsets = trunk.categories.offsets if trunk.categories else np.zeros(0, np.int32)
        self.fusable = not trunk.images
        absent = torch.zeros(0, len(trunk.bias))
        # Then for each layer: the norm's gain and shift, and the product's weight and bias.
        self.parameters = (
            trunk.bias,
            trunk.categories.rows if trunk.categories else absent,
            trunk.reals.weight if trunk.reals else absent.T,
            *(parameter for stack in stacks for parameter in stack.parameters()),
        )
        self._address, self._arrays = 0, [np.empty(0)]

    def __call__(self, batch: Components, gains: np.ndarray | None = None) -> Tensor:
        if not (self.fusable and self.parameters[0].is_cpu):
            hidden = self.trunk(batch, gains)
            for stack in self.stacks:
                hidden = stack(hidden)
            return hidden.float()
        gains = self.trunk.full_gains if gains is None else gains.astype(np.float32, copy=False)
        if torch.is_grad_enabled():
            return _Pass.apply(self, batch, gains, *self.parameters)
        return torch.from_numpy(self.forward(batch, gains, None))

    def forward(self, batch: Components, gains: np.ndarray, tape: list[Any] | None) -> np.ndarray:
        """With a `tape`, put on it what `backward` needs."""
        bias, rows, weight, *layers = self._views()
        split = len(self.offsets)
        chosen = batch.categories, gains[:split], self.offsets
        reals = self.trunk.moments.standardise(batch.reals) * gains[split:]
        hidden = sum_rows(rows, *chosen) if split else np.zeros((len(reals), len(bias)), "f")
        if reals.size:
            hidden += _times(reals, weight)
        if tape is not None:
            tape.append((chosen, reals))
        for at in range(0, len(layers), 4):
            gain, shift, weight, next_bias = layers[at : at + 4]
            active, scales = _normalise(hidden, bias, gain, shift)
            if tape is not None:
                tape.append((hidden, active, scales))
            hidden, bias = _times(active, weight), next_bias
        return hidden + bias

    def backward(self, slope: np.ndarray, tape: Sequence[Any], kind: torch.dtype) -> list[Any]:
        """Return each parameter's gradient, given the outputs'."""
        _, rows, _, *layers = self._views()
        gradients: list[Any] = [slope.sum(0)]
        for at, (normal, active, scales) in reversed(list(enumerate(tape[1:]))):
            gain, _, weight, _ = layers[4 * at : 4 * at + 4]
            left, right, matrix = _as_kind(kind, weight.shape, slope, active, weight)
            slope = (left @ matrix).float().numpy()
            sums = _normalise_backward(slope, normal, active, scales, gain)
            gradients = [*sums, (left.T @ right).float(), *gradients]
        chosen, reals = tape[0]
        left, right = _as_kind(kind, (slope.shape[1], reals.shape[1]), slope, reals)
        spread = spread_rows(slope, len(rows), *chosen) if len(rows) else None
        gradients[1:1] = spread, (left.T @ right).float() if reals.size else None
        return [torch.from_numpy(g) if isinstance(g, np.ndarray) else g for g in gradients]

    def _views(self) -> list[np.ndarray]:
        # An optimiser, or a copy, gives the parameters new storage.
        if self._address != self.parameters[0].data_ptr():
            self._address = self.parameters[0].data_ptr()
            self._arrays = [parameter.detach().numpy() for parameter in self.parameters]
        return self._arrays


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, network: Perceptron, batch: Components, gains: np.ndarray, *_: Tensor
    ) -> Tensor:
        context.network, context.tape, context.kind = network, [], _kind()
        return torch.from_numpy(network.forward(batch, gains, context.tape))

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Any, ...]:
        given = slope.contiguous().numpy(), context.tape, context.kind
        return None, None, None, *context.network.backward(*given)


def _kind() -> torch.dtype:
    return torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32


def _as_kind(kind: torch.dtype, shape: Sequence[int], *arrays: np.ndarray) -> list[Tensor]:
    """The arrays as tensors, for products with a weight of this shape."""
    kind = kind if min(shape) >= WIDE else torch.float32
    return [torch.from_numpy(array).to(kind) for array in arrays]


def _times(inputs: np.ndarray, weight: np.ndarray) -> np.ndarray:
    if len(inputs) < MIN_ROWS:
        return _small_product(inputs, weight)
    left, right = _as_kind(_kind(), weight.shape, inputs, weight)
    if min(weight.shape) < WIDE:
        # Autocast leaves alone a product that is given its output.
        return torch.mm(left, right.T, out=left.new_empty(len(left), len(right))).numpy()
    return product(left, right, None).float().numpy()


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
    slope: np.ndarray, normal: np.ndarray, active: np.ndarray, scales: np.ndarray, gain: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Carry `slope` back in place. Returns the gradients of the bias, the gain and the shift."""
    width = slope.shape[1]
    of_bias = np.zeros(width, np.float32)
    of_gain, of_shift = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for row in range(len(slope)):
        mean = along = np.float32(0)
        for at in range(width):
            slope[row, at] *= np.float32(active[row, at] > 0)
        for at in range(width):
            of_shift[at] += slope[row, at]
            of_gain[at] += slope[row, at] * normal[row, at]
            mean += slope[row, at] * gain[at]
            along += slope[row, at] * gain[at] * normal[row, at]
        mean, along, scale = mean / np.float32(width), along / np.float32(width), scales[row]
        for at in range(width):
            slope[row, at] = scale * (slope[row, at] * gain[at] - mean - along * normal[row, at])
            of_bias[at] += slope[row, at]
    return of_bias, of_gain, of_shift
