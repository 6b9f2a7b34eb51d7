"""Devices, precision and private randomness for PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features

from agog.errors import AgogError
from agog.util.placement import placed
from agog.util.stats import CLIP, RunningMoments


def checked_device(name: str | torch.device) -> torch.device:
    """Return the device, or raise if agog does not support it or this machine does not have it."""
    try:
        # Apple's mps, for one, has no float64.
        if name is not None and torch.device(name).type not in ("cpu", "cuda"):
            raise ValueError("agog runs on cpu and cuda only")
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError, TypeError, ValueError) as error:
        raise AgogError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from error


class Mirror:
    """Keeps a device's copy of a small array, and renews it only when the values have changed.

    For the CPU it gives the array itself.
    """

    def __init__(self) -> None:
        self.source: tuple[bytes, torch.device] | None = None

    def __call__(self, values: np.ndarray, device: torch.device) -> Any:
        if device.type == "cpu":
            return values
        source = values.tobytes(), device
        if source != self.source:
            with torch.inference_mode(False):  # training may be the next to use it
                self.source, self.copy = source, placed(values, device)
        return self.copy


def standardised(moments: RunningMoments, reals: Any, mirror: Mirror) -> torch.Tensor:
    """`moments.standardise`, for reals on any device."""
    if isinstance(reals, np.ndarray):
        return torch.from_numpy(moments.standardise(reals))
    both = mirror(np.array([moments.mean, moments.deviation]), reals.device)
    mean, deviation = torch.as_tensor(both)
    return ((reals - mean) / deviation).clamp_(-CLIP, CLIP).float()


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Build networks in here: they draw from `rng`, and PyTorch's generator is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield


def fast_precision(device: torch.device) -> torch.autocast:
    """Run a training pass in bfloat16 on a CPU that has instructions for it."""
    return torch.autocast("cpu", torch.bfloat16, device.type == "cpu" and _has_bfloat16())


@cache
def _has_bfloat16() -> bool:
    try:  # PyTorch 2.6 has no public way to ask
        return bool(get_host_cpu_features().get("avx512bf16"))
    except RuntimeError:  # LLVM does not know this processor
        return False
