"""The progress bar of `agog train`."""

import math
from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from agog.cli.output import readable
from agog.training.config import RunConfig

LOG_SECONDS = 10  # between lines, where standard error is not a terminal


class TrainingBar(Progress):
    """Shows success, return and steps/s on standard error."""

    def __init__(self, wanted: bool = True) -> None:
        console = Console(stderr=True)
        super().__init__(
            BarColumn(16),
            TextColumn("{task.description}", markup=False),
            TimeElapsedColumn(),
            console=console,
            auto_refresh=False,
            transient=True,
            disable=not (wanted and console.is_terminal),
        )
        self.bar = self.add_task("starting", total=None)
        self.shown: Mapping[str, Any] | None = None

    def watch(self, config: RunConfig, row: Mapping[str, Any]) -> None:
        self.shown = self.shown or row
        elapsed = row["seconds"] - self.shown["seconds"]
        if elapsed < (LOG_SECONDS if self.disable else 0.25):
            return
        success = "-" if row["success"] is None else f"{row['success']:.0%}"
        text = (
            f"{row['steps']:,} steps  success {success}  return {readable(row['return'])}  "
            f"{(row['steps'] - self.shown['steps']) / elapsed:,.0f} steps/s"
        )
        if "history_bytes" in row:
            text += f"  history {decimal(row['history_bytes'])}"
        self.shown = row
        if self.disable:
            self.console.out(text)
        total = config.limits.max_steps if math.isfinite(config.limits.max_steps) else None
        self.update(self.bar, description=text, completed=row["steps"], total=total, refresh=True)
