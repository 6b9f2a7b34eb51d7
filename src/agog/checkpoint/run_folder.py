"""A run's folder: its settings, metrics and checkpoints, and the lock that guards them."""

import json
import os
import platform
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from itertools import count
from pathlib import Path
from typing import Any

from agog import checkpoint
from agog.checkpoint import COUNT, Either, expect, partials, reading
from agog.checkpoint.migrations import migrate
from agog.errors import AgogError

VERSION = 2  # of the folder as a whole
CHECKPOINT = "run checkpoint", 4
SETTINGS = {
    "task": {
        "env": str,
        "env_kwargs": {},
        "noise": Either(None, str),
        "keys": Either(None, str, [Either(int, str)]),
    },
    "limits": dict.fromkeys(("steps", "minutes", "until_success"), Either(None, float)),
    **dict.fromkeys(("reward", "agent", "backend", "device"), str),
    "seed": object,  # of any size
    "threads": COUNT,
    **dict.fromkeys(("history", "tensorboard"), Either(int, bool)),
    "success": Either(None, float, str),
    "overrides": {},
    **dict.fromkeys(("network", "encoder"), Either(None, str)),
    "bonus_keys": Either(None, [Either(int, str)]),
    "workers": COUNT,
    "action_masks": bool,
}
DISCOVERIES = [{"steps": COUNT, "bits": float, "transitions": [COUNT]}]
STATE = {
    "steps": COUNT,
    "seconds": float,
    **{name: {} for name in ("agent", "episodes", "rule", "unit", "validator")},
    "curiosity": {"observations": [{}], "actions": [{}]},
}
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
        self.made = False  # by this process
        self._lock: Any = None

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
        folder = cls(path)
        folder.made = True
        return folder

    def check_unused(self) -> None:
        """Raise unless a new run can go here without overwriting anything."""
        if self.settings_path.exists():
            raise AgogError(
                f"{self.path} already holds a run. Go on with --resume, or choose another --out"
            )
        names = {entry.name for entry in self.path.glob("*")} - {".lock"}
        if self.path.is_file() or not all(map(partials.NAME.fullmatch, names)):
            raise AgogError(f"{self.path} is not an empty folder. Choose another --out")

    def claim(self) -> None:
        """Take this folder for a new run."""
        self.check_unused()
        self.made |= not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        self.lock()
        self.check_unused()

    def lock(self) -> None:
        """Become the only writer."""
        self._lock = checkpoint.lock(self.path)

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release()

    def discard(self) -> None:
        """Remove a run that `claim` began, and the folder too unless it was there before."""
        own = self.settings_path, self.metrics_path, self.checkpoint_path, self.previous_path
        for path in (*own, self.discoveries_path, self.path / ".lock"):
            path.unlink(missing_ok=True)
        for path in (*self.path.glob(f"{self.history_path.name}*"), self.tensorboard_path):
            shutil.rmtree(path, ignore_errors=True)
        if self.made:
            with suppress(OSError):
                self.path.rmdir()

    def write_settings(self, settings: Mapping[str, Any]) -> None:
        content = {"settings": settings, "packages": _versions()}
        checkpoint.save_json(self.settings_path, VERSION, content, indent=2)

    def read_settings(self) -> dict[str, Any]:
        if not self.settings_path.is_file():
            raise AgogError(f"{self.path} is not a run folder: it has no run.json")
        content = checkpoint.load_json(self.settings_path, VERSION, {"settings": {}})
        with reading(self.settings_path):
            migrate("run settings", content["settings"], content["version"], VERSION)
            expect(content, {"settings": SETTINGS})
        return content["settings"]

    def log(self, row: Mapping[str, Any]) -> None:
        with self.metrics_path.open("a") as file:
            file.write(json.dumps(row) + "\n")

    def read_metrics(self) -> list[dict[str, Any]]:
        """Return the rows that are whole. A killed run may have left half a line."""
        rows = []
        if self.metrics_path.exists():
            for line in self.metrics_path.read_bytes().splitlines():
                with suppress(ValueError, RecursionError):
                    expect(row := json.loads(line), {"steps": COUNT})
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

    def read_discoveries(self) -> list[dict[str, Any]]:
        with reading(self.discoveries_path):
            expect(found := json.loads(self.discoveries_path.read_bytes()), DISCOVERIES)
        return found

    def has_checkpoint(self) -> bool:
        return self.checkpoint_path.exists() or self.previous_path.exists()

    def load(self) -> dict[str, Any]:
        """Read the newest checkpoint. A kill between two renames leaves only the previous one."""
        if not self.has_checkpoint():
            raise AgogError(f"{self.path} has no checkpoint: {self.checkpoint_path.name} is gone")
        if not self.checkpoint_path.exists():
            return checkpoint.load(self.previous_path, *CHECKPOINT, STATE)
        try:
            return checkpoint.load(self.checkpoint_path, *CHECKPOINT, STATE)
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
