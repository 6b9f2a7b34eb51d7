"""The compressed file: a magic line, the coded chunks, and an index of their shapes and sums."""

import os
import zlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from agog import checkpoint
from agog.checkpoint import COUNT, Array, confirm, expect, reading
from agog.errors import AgogError
from agog.history import History, records
from agog.history.compress.coder import Coder
from agog.history.compress.columns import ChunkModel, form_of, suits
from agog.history.segments import NUMBERS, Segment, read_segments, segment_path

FORMAT = "compressed history", 2  # it holds the headers of a history, so it follows their version
MAGIC = b"agog history\n"
LENGTH_BYTES = 8  # the file ends with the length of its index
MAX_INDEX_BYTES = 2**30
MAX_CHUNK_CELLS = 2**25  # rows × envs
CHUNK = {"facts": {}, "arrays": {str: (records.DTYPES, [COUNT], (str, int))}, "checksum": int}
INDEX = {"segments": {str: {"header": Array(np.uint8, None), "chunks": [CHUNK]}}, "checksum": int}


def compress(run: str | os.PathLike, out: str | os.PathLike) -> dict[str, Any]:
    """Write every transition of a run, superseded ones too, to one file. Returns its figures."""
    history, out = History(run, superseded=True), Path(out)
    if history.problems:
        raise AgogError(history.problems[0])
    if out.exists() and not _is_archive(out):
        raise AgogError(f"{out} exists, and is not a compressed history. Choose another --out")
    segments = {
        segment.number: {"header": np.frombuffer(segment.header(), np.uint8), "chunks": []}
        for segment in read_segments(history.path)[0]
    }
    coder = Coder()
    model, raw_bytes, checksum = ChunkModel(coder), 0, 0
    with _in_place_of(out) as partial, partial.open("wb") as file:
        file.write(MAGIC)
        for chunk in history.chunks:
            record = chunk.record()
            facts = dict(record.facts)
            columns = {name: record.read(name) for name in facts.pop("columns")}
            if columns["flags"].size > MAX_CHUNK_CELLS:
                raise AgogError(f"{run} has a block of more than {MAX_CHUNK_CELLS:,} steps")
            forms = {name: form_of(values) for name, values in columns.items()}
            arrays = {name: [a.dtype.str, a.shape, forms[name]] for name, a in columns.items()}
            entry = {"facts": facts, "arrays": arrays, "checksum": _checksum(columns)}
            segments[chunk.segment.number]["chunks"].append(entry)  # type: ignore[attr-defined]
            model.code(columns, forms)
            raw_bytes += sum(values.nbytes for values in columns.values())
            file.write(coded := coder.take())
            checksum = zlib.crc32(coded, checksum)
        file.write(coded := coder.take(last=True))
        contents = {"segments": segments, "checksum": zlib.crc32(coded, checksum)}
        index = zstandard.compress(checkpoint.dumps(*FORMAT, contents), 15)
        file.write(index + len(index).to_bytes(LENGTH_BYTES))
    claimed_bits = coder.bits + 8 * (len(MAGIC) + len(coded) + len(index) + LENGTH_BYTES)
    return {
        "steps": len(history),
        "claimed_bits": claimed_bits,
        "bits_per_step": claimed_bits / max(1, len(history)),
        "file_bytes": out.stat().st_size,
        "raw_bytes": raw_bytes,
        "out": str(out),
    }


def decompress(path: str | os.PathLike, out: str | os.PathLike) -> dict[str, Any]:
    """Restore a history into a new folder, or raise and leave nothing."""
    path, out = Path(path), Path(out)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise AgogError(f"{out} is not an empty folder. Choose another --out")
    coded, segments = _open(path)
    model, steps = ChunkModel(Coder(coded)), 0
    with _in_place_of(out, folder=True) as partial:
        for segment, chunks in segments:
            file = replace(segment, path=partial / segment.path.name).create()
            with file.file:
                for chunk in chunks:
                    file.append(records.pack(chunk["facts"], _decoded(model, chunk, path)))
                    steps += chunk["facts"]["steps"]
                file.sync()
    return {"steps": steps, "out": str(out)}


def _is_archive(path: Path) -> bool:
    if path.is_dir():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _open(path: Path) -> tuple[np.ndarray, list[tuple[Segment, list[Any]]]]:
    """Return the coded bytes and each segment's chunks, once all have passed their checks."""
    if not _is_archive(path):
        raise AgogError(f"{path} is not a compressed history: `agog compress` writes those")
    data = np.asarray(np.memmap(path, np.uint8, "c"))
    start = len(data) - LENGTH_BYTES - int.from_bytes(data[-LENGTH_BYTES:].tobytes())
    with reading(path):
        index = records.inflated(data[max(start, 0) : -LENGTH_BYTES].data, MAX_INDEX_BYTES)
        expect(contents := checkpoint.loads(*FORMAT, index, path), INDEX)
        coded = data[len(MAGIC) : start]
        confirm(zlib.crc32(coded.data) == contents["checksum"], "has a wrong checksum")
        segments = []
        for number, stored in contents["segments"].items():
            expect(int(number), NUMBERS, "segments")
            segment = Segment.from_header(path, stored["header"].tobytes())
            for chunk in stored["chunks"]:
                _check_chunk(segment, chunk)
            named = replace(segment, path=segment_path(path.parent, int(number)))
            segments.append((named, stored["chunks"]))
    return coded, segments


def _check_chunk(segment: Segment, chunk: Mapping[str, Any]) -> None:
    arrays = chunk["arrays"]
    segment.check_chunk(chunk["facts"], {name: array[:2] for name, array in arrays.items()})
    confirm(prod(arrays["flags"][1]) <= MAX_CHUNK_CELLS, "has too large a chunk")
    confirm(all(suits(form, dtype) for dtype, _, form in arrays.values()), "names a wrong model")


def _decoded(model: ChunkModel, chunk: Mapping[str, Any], path: Path) -> dict[str, np.ndarray]:
    arrays = chunk["arrays"].items()
    try:
        columns = {name: np.zeros(shape, dtype) for name, (dtype, shape, _) in arrays}
        model.code(columns, {name: form for name, (*_, form) in arrays})
        if _checksum(columns) != chunk["checksum"]:
            raise ValueError("its checksum is wrong")
    except (ValueError, MemoryError) as error:
        raise AgogError(f"{path} did not decode to what was encoded ({error})") from error
    return columns


def _checksum(columns: Mapping[str, np.ndarray]) -> int:
    total = 0
    for values in columns.values():
        total = zlib.crc32(values.reshape(-1).view(np.uint8).data, total)
    return total


def _in_place_of(path: Path, folder: bool = False) -> AbstractContextManager[Path]:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    return checkpoint.replacing(path, folder=folder)
