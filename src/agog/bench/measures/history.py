"""What a run's history costs to write, to compress and to report on."""

import lzma
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np

from agog.bench.measures import Row, Rows, _process
from agog.checkpoint.run_folder import RunFolder
from agog.errors import AgogError, choose
from agog.history import History, HistoryWriter
from agog.history.compress import compress, decompress
from agog.settings import checked


def timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*args), time.process_time() - start


def rewrite(history: History, folder: Path, steps: int) -> tuple[float, dict[int, int]]:
    """Write a history's blocks again, round and round.

    Returns the seconds spent writing, and the peak memory in MB by the steps written.
    """
    import resource  # Windows has none

    writer, seconds = HistoryWriter(folder, history.observations, history.actions), 0.0
    peaks, written = {}, 0
    while written < steps:
        for chunk, block in zip(history.chunks, history.blocks(), strict=True):
            notes, bonus = chunk.notes(), np.zeros(block.valid.shape, "f")
            if notes is None:
                raise AgogError("this needs a history that has the engine's notes on every chunk")
            bonus[block.valid] = notes.read("bonus")
            writer.positions += [notes.read("positions")] if "positions" in notes else []
            seconds += timed(writer.add, block, bonus)[1]
            seconds += timed(writer.note, notes.facts["figures"], [], notes.read("kept"))[1]
            written += chunk.steps
        peaks[written] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return seconds + timed(writer.close)[1], peaks


def write(run: Path, scratch: Path) -> Row:
    """What the history costs in bytes, and in time to write."""
    history = History(run)
    seconds, _ = rewrite(history, scratch / "again", len(history))
    return {
        "bytes_per_step": History(scratch / "again").bytes / len(history),
        "microseconds_per_step": 1e6 * seconds / len(history),
    }


def round_trip(run: Path, scratch: Path) -> Row:
    result, seconds = timed(compress, run, scratch / "file")
    _, back = timed(decompress, scratch / "file", scratch / "restored")
    pairs = zip(*(History(path, True).chunks for path in (run, scratch / "restored")), strict=True)
    exact = all(
        ours.read(name).tobytes() == theirs.read(name).tobytes()
        for ours, theirs in ((a.record(), b.record()) for a, b in pairs)
        for name in ours.facts["columns"]
    )
    del result["out"]  # a scratch file
    return result | {"seconds": seconds, "decode_seconds": back, "ok": exact}


def xz(run: Path, _: Path) -> Row:
    """xz -9 on the arrays as stored: each observation once, and each env's steps together."""
    records = [chunk.record() for chunk in History(run, superseded=True).chunks]
    size, start = 0, time.process_time()
    for name in records[0].facts["columns"]:
        packer = lzma.LZMACompressor(preset=9)
        size += sum(len(packer.compress(record.read(name).tobytes())) for record in records)
        size += len(packer.flush())
    return {"file_bytes": size, "seconds": time.process_time() - start}


def scale(run: Path, scratch: Path, steps: int) -> Row:
    """Repeat the run to `steps`: the writer's peak memory on the way, and then a report."""
    folder = RunFolder(scratch / "long")
    _, peaks = rewrite(History(run), folder.history_path, steps)
    folder.write_settings(RunFolder(run).read_settings())
    chunks = History(folder.path).chunks
    for chunk, row in zip(chunks, cycle(RunFolder(run).read_metrics())):
        folder.log(row | {"steps": chunk.start + chunk.steps, "seconds": chunk.start / 2e4})
    page = scratch / "report.html"
    report = _process.agog("report", folder.path, "--out", page)
    return {
        "writer_peak_megabytes": peaks,
        "report_seconds": report.seconds,
        "report_cpu_seconds": report.cpu_seconds,
        "report_megabytes": report.megabytes,
        "page_bytes": page.stat().st_size,
    }


def measure(
    run: Annotated[Path, "A run's folder."],
    parts: Annotated[list[str] | None, "write, compress, xz or scale. By default, all."] = None,
    *,
    steps: Annotated[int, "How far scale repeats the run."] = 10_000_000,
) -> Rows:
    _process.require_linux()
    if not len(History(run)):
        raise AgogError(f"the history of {run} has no steps")
    known: dict[str, Callable[[Path, Path], Row]] = {"write": write, "compress": round_trip}
    known |= {"xz": xz, "scale": partial(scale, steps=checked("steps", steps, int, low=1))}
    for name, part in [(name, choose("part", name, known)) for name in parts or known]:
        with TemporaryDirectory() as scratch:
            yield {"part": name, **part(run, Path(scratch))}
