"""Time `CuriousSampler` alone, draws and updates together, beside PyTorch's plain shuffle."""

import time

import numpy as np
import torch
from torch.utils.data import BatchSampler, RandomSampler

from agog import CuriousSampler

BATCH, EPOCHS = 256, 4

for size in 10_000, 1_000_000:
    samplers = {
        "plain shuffle": RandomSampler(range(size)),
        "20 sources": CuriousSampler(size, np.arange(size) % 20),
        "single examples": CuriousSampler(size),
    }
    losses = torch.rand(BATCH)
    for name, sampler in samplers.items():
        start = time.process_time()
        for _ in range(EPOCHS):
            for batch in BatchSampler(sampler, BATCH, drop_last=False):
                if isinstance(sampler, CuriousSampler):
                    sampler.update(losses[: len(batch)])
        each = (time.process_time() - start) / (EPOCHS * size)
        print(f"{size:,} examples, {name}: {each * 1e6:.2f} µs for each")
