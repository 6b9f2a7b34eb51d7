"""Measures the history, the compressor and the report on the transitions of a real run.

agog train MiniGrid-KeyCorridorS3R3-v0 --out runs/million
python benchmarks/history.py runs/million write compress xz scale
"""

import json
import lzma
import os
import resource
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from agog.checkpoint.run_folder import RunFolder
from agog.history import History, HistoryWriter
from agog.history.compress import compress, decompress


def timed(function, *args):
    start = time.process_time()
    return function(*args), time.process_time() - start


def rewrite(history, folder, steps):
    """Write a history's blocks again, round and round. Returns the seconds spent writing."""
    writer, seconds = HistoryWriter(folder, history.observations, history.actions), 0.0
    peaks, written = {}, 0
    while written < steps:
        for chunk, block in zip(history.chunks, history.blocks(), strict=True):
            notes, bonus = chunk.notes(), np.zeros(block.valid.shape, "f")
            bonus[block.valid] = notes.read("bonus")
            writer.positions += [notes.read("positions")] if "positions" in notes else []
            seconds += timed(writer.add, block, bonus)[1]
            seconds += timed(writer.note, notes.facts["figures"], [], notes.read("kept"))[1]
            written += chunk.steps
        peaks[written] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return seconds + timed(writer.close)[1], peaks


def write(run, scratch):
    """What the history costs in bytes, and in time to write."""
    history = History(run)
    seconds, _ = rewrite(history, scratch / "again", len(history))
    return {
        "bytes_per_step": History(scratch / "again").bytes / len(history),
        "microseconds_per_step": 1e6 * seconds / len(history),
    }


def round_trip(run, scratch):
    result, seconds = timed(compress, run, scratch / "file")
    _, back = timed(decompress, scratch / "file", scratch / "restored")
    pairs = zip(*(History(path, True).chunks for path in (run, scratch / "restored")), strict=True)
    for ours, theirs in ((a.record(), b.record()) for a, b in pairs):
        assert all(
            ours.read(k).tobytes() == theirs.read(k).tobytes() for k in ours.facts["columns"]
        )
    return result | {"seconds": seconds, "decode_seconds": back}


def xz(run, _):
    """xz -9 on the arrays as stored: each observation once, and each env's steps together."""
    records = [chunk.record() for chunk in History(run, superseded=True).chunks]
    size, start = 0, time.process_time()
    for name in records[0].facts["columns"]:
        packer = lzma.LZMACompressor(preset=9)
        size += sum(len(packer.compress(record.read(name).tobytes())) for record in records)
        size += len(packer.flush())
    return {"file_bytes": size, "seconds": time.process_time() - start}


def scale(run, scratch):
    """Repeat the run to 10M steps: the writer's peak memory on the way, and then a report."""
    folder = RunFolder(scratch / "long")
    _, peaks = rewrite(History(run), folder.history_path, 10_000_000)
    folder.write_settings(RunFolder(run).read_settings())
    chunks = History(folder.path).chunks
    for chunk, row in zip(chunks, cycle(RunFolder(run).read_metrics())):
        folder.log(row | {"steps": chunk.start + chunk.steps, "seconds": chunk.start / 2e4})
    page, start = scratch / "report.html", time.perf_counter()
    command = [sys.executable, "-m", "agog", "report", folder.path, "--out", page]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return {
        "writer_peak_megabytes": peaks,
        "report_seconds": time.perf_counter() - start,
        "report_cpu_seconds": usage.ru_utime + usage.ru_stime,
        "report_megabytes": usage.ru_maxrss // 1024,
        "page_bytes": page.stat().st_size,
    }


if __name__ == "__main__":
    parts = {"write": write, "compress": round_trip, "xz": xz, "scale": scale}
    for name in sys.argv[2:]:
        with TemporaryDirectory() as scratch:
            print(name, json.dumps(parts[name](sys.argv[1], Path(scratch))), flush=True)
