"""Measures cases, each in a fork of one process that has done the imports."""

import ctypes
import gc
import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from agog.errors import AgogError, unknown

SIZES = ("small", "usual", "tenfold")
LIBRARIES = ("torch", "numba.np.arraymath", "minigrid", "matplotlib.figure", "scipy.special")
SHORT_SECONDS = 0.5
START_UP = "start-up"
LAUNCHES = (
    "--help",
    "train --help",
    "train CartPole-v1 --steps 1",
    "train MiniGrid-KeyCorridorS3R3-v0 --steps 1",
)

Work = Callable[[], Any]
# Makes an input of this size in the current folder, and returns the work to be timed.
Prepare = Callable[[int], Work]


@dataclass(frozen=True)
class Case:
    """One interface, and the sizes of its input in `unit`.

    Attributes:
        also: Public names that it exercises, beside those in `name`.
        needs: A module that comes with an extra. Without it the case is skipped.
        bare: The same work without agog, whose time is subtracted.
    """

    name: str
    unit: str
    small: int
    usual: int
    prepare: Prepare
    also: str = ""
    needs: str | None = None
    bare: Prepare | None = None


def matching(names: Sequence[str], texts: Sequence[str] | None) -> list[str]:
    """The names that hold any of these texts, in any letter case; by default all."""
    for text in texts or ():
        if not any(text.lower() in name.lower() for name in names):
            raise unknown("interface", text, names)
    return [name for name in names if any(text.lower() in name.lower() for text in texts or [""])]


def start_up() -> list[dict[str, Any]]:
    """Time commands that have next to no work, each as a new process. The best of two counts."""

    def launch(line: str) -> dict[str, Any]:
        command = [sys.executable, "-m", "agog", *line.split()]
        return {"name": f"agog {line}"} | _timed(
            lambda: subprocess.run(command, cwd=scratch, capture_output=True, check=True)
        )

    with TemporaryDirectory() as scratch:
        tries = [(launch(line), launch(line)) for line in LAUNCHES]
    return [min(pair, key=itemgetter("cpu_seconds")) for pair in tries]


def measure(cases: Sequence[Case]) -> Iterator[dict[str, Any]]:
    """Yield a row for each case: its figures, or why it was `skipped` or `failed`."""
    if sys.platform != "linux":
        raise AgogError("the interfaces suite needs Linux, to fork and to read peaks of memory")
    missing = {case.needs for case in cases if case.needs and not find_spec(case.needs)}
    for module in (*LIBRARIES, *{case.needs for case in cases if case.needs} - missing):
        import_module(module)
    with TemporaryDirectory() as scratch:
        for case in cases:
            row = {"name": case.name, "unit": case.unit}
            if case.needs in missing:
                yield row | {"skipped": f"needs {case.needs}"}
                continue
            context = multiprocessing.get_context("fork")
            try:
                with ProcessPoolExecutor(1, context, _enter, (case, scratch)) as pool:
                    row |= pool.submit(_figures).result()
            except Exception as error:
                row["failed"] = f"{type(error).__name__}: {error}"
            yield row


_case: Case  # inherited through the fork, since a case's functions do not pickle


def _enter(case: Case, scratch: str) -> None:
    global _case
    _case = case
    gc.freeze()  # or the collector would copy each page that is shared with the parent
    os.chdir(scratch)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    import_module("torch").set_num_threads(1)


def _figures() -> dict[str, Any]:
    for prepare in filter(None, (_case.prepare, _case.bare)):
        _trial(prepare, _case.usual)  # loads, or compiles, all that the case uses
    row: dict[str, Any] = {}
    for label, size in zip(SIZES, (_case.small, _case.usual, 10 * _case.usual), strict=True):
        figures = _best(_case.prepare, size)
        if _case.bare is not None:
            bare = _best(_case.bare, size)
            figures |= {key: figures[key] - bare[key] for key in ("seconds", "cpu_seconds")}
        row[label] = {"size": size, **figures}
    usual, tenfold = row["usual"], row["tenfold"]
    return row | {
        "time_growth": tenfold["cpu_seconds"] / max(usual["cpu_seconds"], 1e-3),
        "memory_growth": max(tenfold["megabytes"], 1) / max(usual["megabytes"], 1),
    }


def _best(prepare: Prepare, size: int) -> dict[str, float]:
    """Short work is the most easily disturbed, so it gets a second try."""
    tries = [_trial(prepare, size)]
    if tries[0]["cpu_seconds"] < SHORT_SECONDS:
        tries.append(_trial(prepare, size))
    return min(tries, key=itemgetter("cpu_seconds"))


def _trial(prepare: Prepare, size: int) -> dict[str, float]:
    """Time the work in a new folder, and find the most memory that it adds."""
    with chdir(mkdtemp(dir=Path.cwd())):
        work = prepare(size)
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse freed memory unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _peak_megabytes()
        return _timed(work) | {"megabytes": max(_peak_megabytes() - before, 0)}


def _timed(work: Work) -> dict[str, float]:
    def cpu() -> float:
        times = os.times()
        return time.process_time() + times.children_user + times.children_system

    started, used = time.perf_counter(), cpu()
    work()
    return {"seconds": time.perf_counter() - started, "cpu_seconds": cpu() - used}


def _peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
