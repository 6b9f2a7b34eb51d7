"""A sweep's folder: one file for each finished run, so that a sweep goes on where it stopped."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from agog import checkpoint
from agog.bench.jobs import Job, Result
from agog.checkpoint import COUNT, Either
from agog.errors import AgogError

VERSION = 2
FIGURES = ("minute_limit", "success", "return", "reference_success", "reference_return")
RESULT = {
    **dict.fromkeys(("step_limit", "steps"), COUNT),
    **dict.fromkeys(FIGURES, Either(None, float)),
    "solved": bool,
    "seconds": float,
    "curve": [(float, Either(None, float), float)],
}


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
        with ExitStack() as stack:
            stack.callback(checkpoint.lock(self.path).release)
            for partial in self.runs.glob(".partial-*"):
                shutil.rmtree(partial)
            yield

    def write(self, job: Job, result: Result) -> None:
        checkpoint.save_json(self.results / f"{job.key}.json", VERSION, {"result": result})

    def read(self, job: Job) -> Result | None:
        """The job's result, unless there is none, or it gave up sooner than the job would."""
        path = self.results / f"{job.key}.json"
        if not path.exists():
            return None
        remedy = "Delete it to run it again"
        result = checkpoint.load_json(path, VERSION, {"result": RESULT}, remedy)["result"]
        # The key does not depend on the order of a contender's settings, but its name does.
        result |= {"task": job.trial.name, "reward": job.contender.name}
        timed_out = result["steps"] < result["step_limit"]
        minutes = (result["minute_limit"] or 0) if timed_out else 0
        spent = result["steps"] >= job.trial.steps or minutes >= (job.minutes or math.inf)
        return result if result["solved"] or spent else None
