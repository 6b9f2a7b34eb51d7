"""Real training data that packages ship, with half of it spoiled, and a small model for each."""

import base64
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from agog.errors import require

SOURCES = 8  # the odd ones are spoiled
CONTEXT, WINDOW, LETTERS = 6, 32, 128


@dataclass(frozen=True)
class Pool:
    inputs: Tensor
    targets: Tensor
    sources: np.ndarray
    held_out: tuple[Tensor, Tensor]
    network: Callable[[], nn.Module]
    learning_rate: float
    epochs: int


def handwritten_digits() -> tuple[np.ndarray, np.ndarray]:
    """The UCI digits of Alpaydin and Kaynak, as scikit-learn ships them: 64 values, 0 to 16."""
    return require("sklearn.datasets", "digits").load_digits(return_X_y=True)


def digits(rng: np.random.Generator, spoiled: bool) -> Pool:
    """A spoiled digit has a wrong label."""
    images, labels = handwritten_digits()
    order = rng.permutation(len(labels))
    inputs, labels = torch.tensor(images[order] / 16).float(), labels[order]
    sources = np.arange(1280) % SOURCES
    labels[:1280] += spoiled * (sources % 2) * rng.integers(1, 10, 1280)
    targets = torch.tensor(labels % 10)

    def network() -> nn.Module:
        return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))

    held_out = inputs[1280:], targets[1280:]
    return Pool(inputs[:1280], targets[:1280], sources, held_out, network, 2e-3, 30)


def library(rng: np.random.Generator, spoiled: bool) -> Pool:
    """Windows of Python's library. A spoiled one is random letters, base64, hex or shuffled."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    groups = np.array_split(rng.permutation(len(files)), SOURCES + 1)
    span, each = CONTEXT + WINDOW, 512
    windows = []
    for group in groups:
        text = np.frombuffer(b"".join(files[at].read_bytes() for at in group), np.uint8)
        windows.append(text[rng.integers(len(text) - span, size=(each, 1)) + np.arange(span)])
    if spoiled:
        noise = rng.bytes(each * span)
        for source, junk in (1, noise), (3, base64.b64encode(noise)), (5, noise.hex().encode()):
            windows[source] = np.frombuffer(junk, np.uint8, each * span).reshape(each, span)
        windows[7] = rng.permutation(windows[7].ravel()).reshape(each, span)
    letters = torch.tensor(np.concatenate(windows) % LETTERS).long()
    inputs, targets = letters[:, :-1].unfold(1, CONTEXT, 1), letters[:, CONTEXT:]

    def network() -> nn.Module:
        first = nn.Embedding(LETTERS, 12), nn.Flatten(2), nn.Linear(12 * CONTEXT, 96)
        return nn.Sequential(*first, nn.ReLU(), nn.Linear(96, LETTERS))

    sources, held_out = np.arange(SOURCES).repeat(each), (inputs[-each:], targets[-each:])
    return Pool(inputs[:-each], targets[:-each], sources, held_out, network, 3e-3, 8)
