"""Watches the room that is left for a run's history."""

import logging
import math
import shutil
import time

from agog.checkpoint.run_folder import RunFolder
from agog.util.plots import short_number

MAX_MARGIN = 2**28  # bytes left for other programs, on a disk that is large enough
NOTABLE = 5e8  # bytes of history, below which its size is not announced


class DiskWatch:
    """Says once how large the history will be, and when to stop with room for a checkpoint.

    The run ends at `max_steps` or at the `deadline`, which is by `time.perf_counter`.
    """

    def __init__(self, folder: RunFolder, max_steps: float, deadline: float = math.inf) -> None:
        self.folder, self.max_steps, self.deadline = folder, max_steps, deadline
        self.full = self.warned = self.announced = False
        self.first: tuple[int, int, float] | None = None
        self.last_size = self.largest_write = 0

    def check(self, steps: int, size: int) -> None:
        """Call after each rollout, with the run's steps and the history's bytes."""
        now = time.perf_counter()
        if self.first is None:
            self.first, self.last_size = (steps, size, now), size
        self.largest_write = max(self.largest_write, size - self.last_size)
        self.last_size = size
        usage = shutil.disk_usage(self.folder.path)
        reserve = 3 * (self.folder.checkpoint_bytes + self.largest_write)
        room = usage.free - reserve - min(usage.total // 50, MAX_MARGIN)
        self.full = room <= 0
        if self.full or self.warned or size == self.first[1]:
            return
        made = max(1, steps - self.first[0])
        rate, speed = (size - self.first[1]) / made, made / max(now - self.first[2], 1e-9)
        coming = max(min(self.max_steps - steps, speed * (self.deadline - now)), 0)
        if rate * coming > room:
            self.warned = True
            logging.getLogger("agog").warning(
                f"agog: the history takes {short_number(rate)} bytes a step, so the disk has room "
                f"for about {short_number(room / rate)} more steps. The run will stop there. "
                "Free some space, or use --no-history"
            )
        elif not self.announced and rate * coming > NOTABLE:
            self.announced = True
            logging.getLogger("agog").warning(
                f"agog: the history takes {short_number(rate)} bytes a step, so about "
                f"{(size + rate * coming) / 1e9:,.1f} GB if the run goes on to its limit. "
                "--no-history keeps none"
            )
