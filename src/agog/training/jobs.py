"""A long computation, other than training, that lives in a folder and can be resumed."""

import math
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from agog import checkpoint
from agog.checkpoint import Either, Stateful, expect, reading
from agog.checkpoint.run_folder import RunFolder
from agog.errors import AgogError
from agog.settings import checked
from agog.util.interrupts import stopping_on_signals

STATE_FILE = "state.agog"
SAVE_SECONDS = 10.0


class Job:
    """A context that holds the folder's lock. A new folder is made only once work starts.

    Args:
        kind: The name and version of the stored format.
        out: A new folder. By default one is made under runs/.
        resume: The folder of an earlier job, in place of `out`.
        minutes: Stop after this long.
    """

    folder: RunFolder

    def __init__(
        self,
        kind: tuple[str, int],
        out: str | os.PathLike | None = None,
        resume: str | os.PathLike | None = None,
        minutes: float | None = None,
    ) -> None:
        seconds = math.inf if minutes is None else 60 * checked("minutes", minutes, float)
        self.kind, self.out, self.deadline = kind, out, time.perf_counter() + seconds
        self.interrupted = False
        self.settings: dict[str, Any] = {}
        self._stored: dict[str, Any] | None = None
        if resume is not None and out is not None:
            raise AgogError("--resume goes on in the same folder; leave out --out")
        if out is not None:
            if Path(out, STATE_FILE).exists():
                raise AgogError(f"{out} is in use. Go on with --resume, or choose another --out")
            RunFolder(out).check_unused()
        if resume is not None:
            if not Path(resume, STATE_FILE).is_file():
                raise AgogError(f"there is nothing to resume in {resume}: it has no {STATE_FILE}")
            self.folder = RunFolder(resume)
            self.folder.lock()
            self._stored = checkpoint.load(self._path, *kind, {"settings": {}, "work": {}})

    @property
    def _path(self) -> Path:
        return self.folder.path / STATE_FILE

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        if hasattr(self, "folder"):
            self.folder.release()

    def settle(self, given: Mapping[str, Any], **defaults: Any) -> dict[str, Any]:
        """Return the settings that hold for the job's life. None in `given` means not given.

        A setting is of its default's type. One whose default is None is text.
        """
        given = {name: value for name, value in given.items() if value is not None}
        self.settings = {**defaults, **given}
        if self._stored is not None:
            self.settings = self._stored["settings"]
            with reading(self._path):
                for name, default in defaults.items():
                    form = Either(None, str) if default is None else type(default)
                    # A seed may be of any size, and is checked where it is used.
                    expect(self.settings, {name: object if form is int else form}, "settings")
        for name, value in self.settings.items():
            if given.get(name, value) != value:
                raise AgogError(f"--resume keeps the {name} {value!r}, not {given[name]!r}")
            if self._stored and isinstance(value, str) and ":" in value and name not in given:
                raise AgogError(f"a file never causes an import: name the {name} {value} again")
        return self.settings

    def stopping(self) -> bool:
        return self.interrupted or time.perf_counter() > self.deadline

    def restore(self, work: Stateful) -> None:
        """Give `work` its stored state, if this job resumes one."""
        if self._stored is not None:
            with reading(self._path):
                work.restore(self._stored["work"])

    def run(self, work: Stateful, advance: Callable[[], bool]) -> Path:
        """Call `advance` until it returns false or the job is stopped. Returns the folder."""
        if self._stored is None:
            name = self.kind[0].lower()
            self.folder = RunFolder.named(name) if self.out is None else RunFolder(self.out)
            self.folder.claim()
        with stopping_on_signals(self):
            save_at = 0.0
            while not self.stopping() and advance():
                if time.perf_counter() > save_at:
                    self._save(work)
                    save_at = time.perf_counter() + SAVE_SECONDS
            self._save(work)
        return self.folder.path

    def _save(self, work: Stateful) -> None:
        state = {"settings": self.settings, "work": work.state()}
        checkpoint.save(self._path, *self.kind, state)
