import re
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch

import agog
from agog.nets import Adam, adam, mlp, seeded
from agog.nets.sparse import CategorySum


def test_the_sparse_layer_equals_a_dense_one_on_one_hot_input():
    rng, sizes = np.random.default_rng(0), (3, 1, 5, 2, 4, 4, 4, 6)
    layer = CategorySum(sizes, 8)
    values = rng.integers(sizes, size=(50, len(sizes))).astype(np.int32)
    gains = np.array([1, 1, 0, 0.5, 1, 2, 1, 1], np.float32)
    one_hot = np.concatenate(
        [gains[i] * np.eye(n)[values[:, i], 1:] for i, n in enumerate(sizes)], 1
    )
    sparse, dense = layer(values, gains), torch.tensor(one_hot).float() @ layer.rows
    assert torch.allclose(sparse, dense, atol=1e-5)
    gradients = [torch.autograd.grad(out.square().sum(), layer.rows)[0] for out in (sparse, dense)]
    assert torch.allclose(*gradients, atol=1e-4)


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_adam_follows_torchs_own_even_after_a_copy(as_on_a_gpu, monkeypatch):
    def by_tensors(*given):
        adam._step_on_device(*map(torch.from_numpy, given[:5]), *given[5:])

    if as_on_a_gpu:
        monkeypatch.setattr(adam, "_step", by_tensors)
    with seeded(np.random.default_rng(0)):
        theirs, inputs = mlp(4, 4, 2), torch.randn(16, 4)
    ours = deepcopy(theirs)
    ours, optimiser = deepcopy((ours, Adam(ours.parameters(), 0.01, max_norm=0.5)))
    reference = torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-6)
    for _ in range(10):
        optimiser.minimise(ours(inputs).square().sum())
        reference.zero_grad()
        theirs(inputs).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
    assert torch.allclose(ours(inputs), theirs(inputs), atol=1e-4)


def test_adam_copes_with_shared_unused_and_strided_parameters_and_with_zero_grad():
    with seeded(np.random.default_rng(0)):
        layer = torch.nn.Conv2d(2, 2, 3, padding=1).to(memory_format=torch.channels_last)
        theirs = torch.nn.ModuleList([layer, layer, torch.nn.Linear(2, 2)])
        inputs = torch.randn(4, 2, 5, 5)
    ours = deepcopy(theirs)
    optimiser = Adam([value for part in ours for value in part.parameters()], 0.01)
    reference = torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-6)
    for network, stepper in [(ours, optimiser), (theirs, reference)] * 5:
        network.zero_grad()
        network[1](network[0](inputs)).square().sum().backward()
        stepper.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert len(optimiser.values) == sum(value.numel() for value in theirs.parameters())


@pytest.mark.parametrize(
    ("network", "cause"),
    [(torch.nn.ReLU(), "no parameters"), (torch.nn.Linear(1, 1).double(), "not torch.float64")],
)
def test_adam_refuses_what_it_cannot_train(network, cause):
    with pytest.raises(agog.AgogError, match=cause):
        Adam(network.parameters(), 0.1)


def test_the_source_makes_no_private_pytorch_call():
    private = re.compile(r"\btorch(\.\w+)*(\.| import (\w+, )*)_(?!_)|\btorch\.ops\b")
    for line in ("torch._fused_adam_(", "torch.cpu._is", "torch.ops.aten", "torch import nn, _C"):
        assert private.search(line)
    sources = list(Path(agog.__file__).parent.rglob("*.py"))
    assert sources and not [path for path in sources if private.search(path.read_text("utf-8"))]
