"""Fits batches to the size of a space, and refuses what the machine's memory cannot hold."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from agog.errors import AgogError

if TYPE_CHECKING:
    from agog.spaces import Layout

USUAL_ROWS = 4096  # steps in a block, which are halved until
BLOCK_BYTES = 2**27  # one copy of them is no larger than this
MAX_STEP_BYTES = 2**25  # a 4K colour picture is three quarters of it
VALUE_BYTES = 8  # for a category, a real or a logit, which are worked on as floats
COPIES = 9  # of a block at once, between the recorder, the engine, the history and the agent
SAMPLE_VALUES = 2**22  # in a batch that is worked on in many temporary arrays
MIN_SAMPLE = 32  # rows
ENGINE_COPIES = 4  # of the steps that wait for an update: both their ends, and those joined
WEIGHT_BYTES = 80  # with its gradient, Adam's moments, a best copy, and a checkpoint being written
LARGEST = "Use smaller spaces or networks; the agent 'ppo' and the reward 'wonder' need the least"


def step_bytes(observations: "Layout", actions: "Layout", outputs: int = 0) -> int:
    """What a step counts for: pictures as the env gives them, other values, and a policy's outputs.

    Raises past the limit.
    """
    images = [part for part in observations.parts if part.kind == "image"]
    depths = [max(np.dtype(part.dtype).itemsize, 4 * part.unrounded) for part in images]
    size = sum(math.prod(part.shape) * depth for part, depth in zip(images, depths, strict=True))
    size += VALUE_BYTES * (observations.shape.width + actions.shape.width + outputs)
    if size > MAX_STEP_BYTES:
        raise AgogError(
            f"a step of these spaces ({observations}; {actions}) takes {size / 2**20:,.0f} MiB, "
            f"and the limit is {MAX_STEP_BYTES >> 20} MiB. Shrink them, or leave parts out by keys"
        )
    return size


def thinning(step: int) -> int:
    """The power of two by which steps of so many bytes divide a usual block."""
    return 1 << (max(step * USUAL_ROWS - 1, 0) // BLOCK_BYTES).bit_length()


def sample_rows(width: int, wanted: int) -> int:
    """`wanted`, or fewer where rows have so many components."""
    return min(wanted, max(SAMPLE_VALUES // max(width, 1), MIN_SAMPLE))


def afford(needed: float, what: str, remedy: str) -> None:
    """Raise unless this process may take so many more bytes."""
    # Small needs are many, and asking the system takes a while.
    if needed > BLOCK_BYTES and needed > (spare := spare_bytes()):
        raise AgogError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, and this process can have "
            f"{max(spare, 0) / 1e9:,.1f} GB more. {remedy}"
        )


def afford_weights(count: int) -> None:
    """Raise unless so many more weights can be trained."""
    afford(count * WEIGHT_BYTES, f"training {count:,} weights", LARGEST)


def afford_checkpoint(state: Any) -> None:
    """Raise unless a captured state can be written, which takes two copies and some room."""
    afford(3 * _bytes_in(state), "saving this run", LARGEST)


def _bytes_in(state: Any) -> int:
    parts = list(state.values()) if isinstance(state, dict) else state
    return sum(map(_bytes_in, parts)) if isinstance(parts, list) else getattr(parts, "nbytes", 0)


def spare_bytes() -> float:
    """What the machine, its container and `ulimit` leave this process; on Windows, no end."""
    if sys.platform == "win32":
        return math.inf
    import resource

    page, mapped, resident, data = os.sysconf("SC_PAGE_SIZE"), 0, 0, 0
    with suppress(OSError):
        pages = Path("/proc/self/statm").read_text().split()
        mapped, resident, data = (int(pages[at]) * page for at in (0, 1, 5))
    spare = [min([os.sysconf("SC_PHYS_PAGES") * page, *_container_limits()]) - resident]
    for kind, used in (resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            spare.append(limit - used)
    return min(spare)


def _container_limits() -> Iterator[int]:
    """Those of Linux's control groups, of either version, from this process's own upwards."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            name, group = "memory.limit_in_bytes" if controllers else "memory.max", Path(path[1:])
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # it is absent, or says "max"
                    yield int(Path("/sys/fs/cgroup", controllers, folder, name).read_text())
