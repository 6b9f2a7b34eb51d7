from copy import deepcopy

import numpy as np
import pytest
import torch

from agog.nets import Adam, InputEncoder, mlp, seeded
from agog.nets.fused_mlp import FusedMLP
from agog.spaces.components import Components, Shape


def build(shape, rows):
    rng = np.random.default_rng(0)
    with seeded(rng):
        modules = torch.nn.ModuleList([InputEncoder(shape, 48), mlp(48, 40), mlp(40, 24, 5)])
        for parameter in modules.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
    categories = (rng.random((rows, len(shape.sizes))) * shape.sizes).astype(np.int32)
    batch = Components(categories, rng.standard_normal((rows, shape.reals)))
    return modules, batch, rng.integers(3, size=shape.width) / 2


@pytest.mark.parametrize("shape", [Shape((3, 7, 2), 40), Shape((5, 5)), Shape((), 3)])
@pytest.mark.parametrize("rows", [1, 7, 200])
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 0.1)])
def test_outputs_and_gradients_are_the_modules_own(shape, rows, bfloat16, tolerance):
    modules, batch, gains = build(shape, rows)
    expected = modules[2](modules[1](modules[0](batch, gains)))
    with torch.autocast("cpu", enabled=bfloat16):
        outputs = FusedMLP(*modules)(batch, gains)
    found, wanted = (
        (values, *torch.autograd.grad(values.sin().sum(), list(modules.parameters())))
        for values in (outputs, expected)
    )
    for ours, theirs in zip(found, wanted, strict=True):
        assert (ours - theirs).norm() <= tolerance * theirs.norm() + 1e-6


def test_it_follows_parameters_that_move_or_are_copied():
    modules, batch, _ = build(Shape((3, 4), 2), 9)
    network = FusedMLP(*modules)
    before = network(batch).detach()
    optimiser = Adam(modules.parameters(), 0.1)
    copy = deepcopy(network)
    optimiser.minimise(network(batch).square().sum())
    after = modules[2](modules[1](modules[0](batch)))
    assert torch.allclose(network(batch), after, atol=1e-5) and not torch.allclose(after, before)
    assert torch.equal(copy(batch), before)
