"""A sweep's folder: one file for each finished run, so that a sweep goes on where it stopped."""

import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from agog.bench.jobs import Job, Result
from agog.checkpoint import write_atomically
from agog.errors import AgogError

VERSION = 1


class BenchFolder:
    """Holds `results/KEY.json`, and `runs/KEY/` for the runs that were made on this machine."""

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path)
        self.results, self.runs = self.path / "results", self.path / "runs"
        self.marker = self.path / ".sweep"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the only writer, and clear away what killed runs left."""
        ours = self.results.is_dir() and self.runs.is_dir() and self.marker.exists()
        if not ours and (self.path.is_file() or any(self.path.glob("*"))):
            raise AgogError(f"{self.path} is neither empty nor a sweep's. Choose another --out")
        for folder in (self.results, self.runs):
            folder.mkdir(parents=True, exist_ok=True)
        self.marker.touch()
        try:
            lock = FileLock(self.path / ".lock", timeout=0).acquire()
        except Timeout:
            raise AgogError(f"{self.path} is in use by another process") from None
        with lock:
            for partial in self.runs.glob(".partial-*"):
                shutil.rmtree(partial)
            yield

    def write(self, job: Job, result: Result) -> None:
        content = json.dumps({"version": VERSION, "result": result})
        write_atomically(self.results / f"{job.key}.json", content.encode())

    def read(self, job: Job) -> Result | None:
        """The job's result, unless there is none, or it gave up sooner than the job would."""
        path = self.results / f"{job.key}.json"
        if not path.exists():
            return None
        try:
            content = json.loads(path.read_bytes())
            newer, result = content["version"] > VERSION, dict(content["result"])
        except (ValueError, KeyError, TypeError) as error:
            raise AgogError(f"{path} is damaged ({error}). Delete it to run it again") from error
        if newer:
            raise AgogError(f"{path} was written by a newer agog")
        timed_out = result["steps"] < result["step_limit"]
        minutes = (result["minute_limit"] or 0) if timed_out else 0
        spent = result["steps"] >= job.trial.steps or minutes >= (job.minutes or math.inf)
        return result if result["solved"] or spent else None
