"""Forward passes that return their own backward pass, for networks without LayerNorm.

At these sizes autograd and autocast take as long as the arithmetic. Each backward pass takes the
gradient of the output, sets the parameters' gradients, and returns that of the input.
So a network may be run only once for each step of its optimiser.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from agog.encoders.embedding import Embedding
from agog.nets.hardware import fast_kind, fast_precision
from agog.nets.linear import carried_back, product, summed_outer
from agog.spaces.components import Components

Pass = tuple[Tensor, Callable[[Tensor], Any]]


def embed(embedding: Embedding, batch: Components) -> Pass:
    """Run an embedding at the training precision, on a placed batch. Call without gradients."""
    trunk, device = embedding.trunk, embedding.trunk.bias.device
    kind = fast_kind(device)
    if trunk.reals is not None and trunk.categories is None and not batch.images:
        reals = trunk.scaled(batch.reals).to(kind)
        first = _linear(trunk.reals.weight, trunk.bias, reals, onwards=False)
    else:
        with torch.enable_grad(), fast_precision(device):  # autograd adds to the gradients
            size = embedding.chunk if batch.images else len(batch)
            chunks = [trunk(batch[at : at + size]) for at in range(0, len(batch), size)]
            hidden = torch.cat(chunks).to(kind)
        first = hidden.detach().clone(), hidden.backward
    return _second_layer(first, embedding.head[-1])


def through(head: nn.Sequential, inputs: Tensor) -> Pass:
    """Run what `embedding.head` built."""
    layer: Any = head[0]
    return _second_layer(_linear(layer.weight, layer.bias, inputs), head[-1])


def _second_layer(first: Pass, layer: Any) -> Pass:
    hidden, first_back = first
    outputs, back = _linear(layer.weight, layer.bias, hidden.relu_())
    return outputs, lambda g: first_back(torch.ops.aten.threshold_backward(back(g), hidden, 0))


def _linear(weight: Any, bias: Any, inputs: Tensor, onwards: bool = True) -> Pass:
    matrix = weight.to(inputs.dtype)

    def back(gradient: Tensor) -> Tensor | None:
        if gradient.dtype == weight.dtype:
            torch.mm(gradient.T, inputs, out=weight.grad)
            torch.sum(gradient, 0, out=bias.grad)
        else:
            weight.grad.copy_(summed_outer(gradient, inputs))
            bias.grad.copy_(gradient.sum(0))
        return carried_back(gradient, matrix) if onwards else None

    multiply = nn.functional.linear if inputs.dtype == weight.dtype else product
    return multiply(inputs, matrix, bias.to(inputs.dtype)), back
