"""Watches the room that is left for a run's history."""

import logging
import math
import shutil

from agog.plots import short_number
from agog.runs import RunFolder

MAX_MARGIN = 2**28  # bytes left for other programs, on a disk that is large enough


class DiskWatch:
    """Warns once if the history will not fit, and says when to stop with room for a checkpoint."""

    def __init__(self, folder: RunFolder, max_steps: float) -> None:
        self.folder, self.max_steps = folder, max_steps
        self.full = self.warned = False
        self.first: tuple[int, int] | None = None
        self.last_size = self.largest_write = 0

    def check(self, steps: int, size: int) -> None:
        """Call after each rollout, with the run's steps and the history's bytes."""
        if self.first is None:
            self.first, self.last_size = (steps, size), size
        self.largest_write = max(self.largest_write, size - self.last_size)
        self.last_size = size
        usage = shutil.disk_usage(self.folder.path)
        reserve = 3 * (self.folder.checkpoint_bytes + self.largest_write)
        room = usage.free - reserve - min(usage.total // 50, MAX_MARGIN)
        self.full = room <= 0
        if self.full or self.warned or size == self.first[1]:
            return
        rate = (size - self.first[1]) / max(1, steps - self.first[0])
        # A run that only time limits is warned once it has used a tenth of the room.
        needed = rate * (self.max_steps - steps) if math.isfinite(self.max_steps) else 9 * size
        if needed > room:
            self.warned = True
            logging.getLogger("agog").warning(
                f"agog: the history takes {short_number(rate)} bytes a step, so the disk has room "
                f"for about {short_number(room / rate)} more steps. The run will stop there. "
                "Free some space, or use --no-history"
            )
