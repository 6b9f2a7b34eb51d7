"""oneDNN keeps memory for each batch size that it meets, so it must meet few."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import agog
from agog.nets import InputEncoder
from agog.nets.batches import usual_size
from agog.nets.linear import carried_back, product, summed_outer
from agog.spaces.components import Components, Shape


class Compiled(TorchDispatchMode):
    """Collects the sides of the tensors in each operation that goes to oneDNN."""

    def __init__(self):
        super().__init__()
        self.shapes = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name, tensors = str(function), [arg for arg in args if isinstance(arg, torch.Tensor)]
        narrow = any(tensor.dtype == torch.bfloat16 for tensor in tensors)
        if "mkldnn" in name or "convolution" in name or (narrow and "mm." in name):
            self.shapes.add((name, *(tensor.shape for tensor in tensors)))
        return function(*args, **(kwargs or {}))


def test_sizes_are_few_and_waste_little():
    rows = np.arange(1, 2**14)
    sizes = np.array([usual_size(int(count)) for count in rows])
    assert ((rows <= sizes) & (sizes <= rows * 1.125)).all()
    assert len(set(sizes)) < 100


@pytest.mark.parametrize("kind", [torch.float32, torch.bfloat16])
def test_padding_changes_no_product(kind):
    generator = torch.Generator().manual_seed(0)
    inputs, weight, slope = (
        torch.randint(-1, 2, shape, generator=generator).to(kind)
        for shape in ((67, 40), (48, 40), (67, 48))
    )
    bias = weight.sum(1)
    with torch.no_grad():
        assert torch.equal(product(inputs, weight, bias), inputs @ weight.T + bias)
        assert torch.equal(product(inputs[None], weight, None), (inputs @ weight.T)[None])
    assert torch.equal(summed_outer(slope, inputs), slope.T @ inputs)
    assert torch.equal(carried_back(slope, weight), slope @ weight)


def test_convolutions_meet_few_sizes():
    trunk = InputEncoder(Shape(images=((1, 4, 4),)), 8)
    images = np.random.default_rng(0).integers(256, size=(128, 1, 4, 4), dtype=np.uint8)
    batch = Components(np.zeros((128, 0), np.int32), np.zeros((128, 0)), (images,))
    whole = trunk(batch)
    with Compiled() as seen:
        for rows in range(65, 129):
            torch.testing.assert_close(trunk(batch[:rows]), whole[:rows])
    assert len(seen.shapes) == 8


@pytest.mark.parametrize("reward", ["wonder", "rnd", "icm", "deir", "prediction-error"])
def test_an_engine_compiles_little_for_blocks_that_differ_a_little(reward, monkeypatch):
    monkeypatch.setattr("agog.nets.hardware._has_bfloat16", lambda: True)
    spaces = gym.spaces.Box(-9, 9, (6,)), gym.spaces.Discrete(3)
    options = {"judge": False} if reward == "wonder" else {}  # or none of this noise is encoded
    engine = agog.Curiosity(*spaces, 8, reward=reward, learn_every=256, **options)
    rng, never, counts = np.random.default_rng(0), np.zeros((32, 8), bool), []
    with Compiled() as seen:
        for fillers in range(16):
            obs, valid = rng.normal(size=(33, 8, 6)), np.arange(256).reshape(32, 8) >= fillers
            ends = np.arange(256).reshape(32, 8) >= 248
            seeing = {"obs": obs[:-1], "action": rng.integers(3, size=(32, 8)), "next_obs": obs[1:]}
            flags = {"terminated": ends, "truncated": never, "valid": valid}
            engine.observe(agog.Transitions(**seeing, reward=never * 0.0, **flags))
            counts.append(len(seen.shapes))
    assert counts[-1] - counts[1] < 10  # each of these blocks has a size of its own
