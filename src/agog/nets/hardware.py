"""Devices, precision and private randomness for PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch

from agog.errors import AgogError


def checked_device(name: str | torch.device) -> torch.device:
    """Return the device, or raise if this machine does not have it."""
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise AgogError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from error


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Build networks in here: they draw from `rng`, and PyTorch's generator is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield


def fast_precision(device: torch.device) -> torch.autocast:
    """Run a training pass in bfloat16 on a CPU that has instructions for it."""
    return torch.autocast("cpu", torch.bfloat16, fast_kind(device) == torch.bfloat16)


def fast_kind(device: torch.device) -> torch.dtype:
    """The type of the products under `fast_precision`."""
    return torch.bfloat16 if device.type == "cpu" and _has_bfloat16() else torch.float32


@cache
def _has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()
