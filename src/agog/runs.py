"""A run's folder: its settings, metrics and checkpoints, and the lock that guards them."""

import json
import os
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from agog import checkpoint
from agog.errors import AgogError

VERSION = 1  # of the folder as a whole
CHECKPOINT = "run checkpoint", 1
PACKAGES = ("agog", "torch", "numpy", "numba", "gymnasium", "minigrid", "envpool")


class RunFolder:
    """Anyone may read a run folder. Writing takes `claim` or `lock`, and then `release`."""

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path)
        self.settings_path = self.path / "run.json"
        self.metrics_path = self.path / "metrics.jsonl"
        self.checkpoint_path = self.path / "checkpoint.agog"
        self.previous_path = self.path / "checkpoint.previous.agog"
        self.history_path = self.path / "history"
        self.discoveries_path = self.path / "discoveries.json"
        self.tensorboard_path = self.path / "tensorboard"
        self.checkpoint_bytes = 0  # of the last one saved
        self._lock: FileLock | None = None

    @classmethod
    def named(cls, name: str) -> "RunFolder":
        """Make a new folder under runs/, numbering the name if it is taken."""
        stem = re.sub(r"[^\w.-]+", "-", name)
        for number in count(1):
            path = Path("runs", stem if number == 1 else f"{stem}.{number}")
            path.parent.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                path.mkdir()
                break
        return cls(path)

    def check_unused(self) -> None:
        """Raise unless a new run can go here without overwriting anything."""
        if self.settings_path.exists():
            raise AgogError(
                f"{self.path} already holds a run. Go on with --resume, or choose another --out"
            )
        if self.path.is_file() or any(entry.name != ".lock" for entry in self.path.glob("*")):
            raise AgogError(f"{self.path} is not an empty folder. Choose another --out")

    def claim(self) -> None:
        """Take this folder for a new run."""
        self.check_unused()
        self.path.mkdir(parents=True, exist_ok=True)
        self.lock()
        self.check_unused()

    def lock(self) -> None:
        """Become the only writer. The system frees the lock if this process dies."""
        self._lock = FileLock(self.path / ".lock", timeout=0)
        try:
            self._lock.acquire()
        except Timeout:
            raise AgogError(f"{self.path} is in use by another process") from None

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release()

    def write_settings(self, settings: Mapping[str, Any]) -> None:
        content = {"version": VERSION, "settings": settings, "packages": _versions()}
        checkpoint.write_atomically(self.settings_path, json.dumps(content, indent=2).encode())

    def read_settings(self) -> dict[str, Any]:
        if not self.settings_path.is_file():
            raise AgogError(f"{self.path} is not a run folder: it has no run.json")
        try:
            content = json.loads(self.settings_path.read_bytes())
            newer, settings = content["version"] > VERSION, dict(content["settings"])
        except (ValueError, KeyError, TypeError) as error:
            raise AgogError(f"{self.settings_path} is damaged ({error})") from error
        if newer:
            raise AgogError(
                f"{self.path} has format version {content['version']}, but this agog reads up to "
                f"version {VERSION}: it was written by a newer agog"
            )
        return settings

    def log(self, row: Mapping[str, Any]) -> None:
        with self.metrics_path.open("a") as file:
            file.write(json.dumps(row) + "\n")

    def read_metrics(self) -> list[dict[str, Any]]:
        """Return the rows that are whole. A killed run may have left half a line."""
        rows = []
        if self.metrics_path.exists():
            for line in self.metrics_path.read_bytes().splitlines():
                with suppress(ValueError, TypeError, KeyError):
                    if (row := json.loads(line))["steps"] >= 0:
                        rows.append(row)
        return rows

    def rewind_metrics(self, steps: int) -> None:
        """Drop the rows that are ahead of the checkpoint being resumed."""
        lines = [json.dumps(row) + "\n" for row in self.read_metrics() if row["steps"] <= steps]
        checkpoint.write_atomically(self.metrics_path, "".join(lines).encode())

    def save(self, state: Mapping[str, Any]) -> None:
        data = checkpoint.dumps(*CHECKPOINT, state)
        checkpoint.write_atomically(self.checkpoint_path, data, self.previous_path)
        self.checkpoint_bytes = len(data)

    def write_discoveries(self, found: list[dict[str, Any]]) -> None:
        if found or self.discoveries_path.exists():
            checkpoint.write_atomically(self.discoveries_path, json.dumps(found).encode())

    def has_checkpoint(self) -> bool:
        return self.checkpoint_path.exists() or self.previous_path.exists()

    def load(self) -> dict[str, Any]:
        """Read the newest checkpoint. A kill between two renames leaves only the previous one."""
        if not self.has_checkpoint():
            raise AgogError(f"{self.path} has no checkpoint")
        if not self.checkpoint_path.exists():
            return checkpoint.load(self.previous_path, *CHECKPOINT)
        try:
            return checkpoint.load(self.checkpoint_path, *CHECKPOINT)
        except AgogError as error:
            if not self.previous_path.exists():
                raise
            raise AgogError(f"{error}. Move it away to use {self.previous_path.name}") from error


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
