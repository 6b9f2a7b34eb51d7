from copy import deepcopy

import numpy as np
import torch

from agog.nets import Adam, mlp, seeded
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


def test_adam_follows_torchs_own_even_after_a_copy():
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
