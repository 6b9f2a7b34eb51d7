"""Append-only files of records. A record is a little JSON and some arrays, in compressed pages."""

import json
import mmap
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from pathlib import Path
from struct import Struct
from typing import Any

import numpy as np
import zstandard

from agog.checkpoint import COUNT, confirm, expect, reading, sync, within
from agog.errors import AgogError

MAGIC = b"agog"
HEAD = Struct("<4sIIQ")  # magic, the JSON's checksum, its length, and the pages' length
PAGE_BYTES = 2**20  # before compression; reading one row costs one page
DTYPES = frozenset(np.dtype(end + code).str for code in "?bhiqBHIQefdg" for end in "<>")
COLUMNS = {str: (DTYPES, [COUNT], range(1, PAGE_BYTES + 1), [COUNT])}  # shape, page rows, edges

Shapes = Mapping[str, Any]  # each array's dtype and shape


def pack(facts: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    """Encode one record."""
    compressor = zstandard.ZstdCompressor(level=3, write_checksum=True)
    pages, columns, size = [], {}, 0
    for name, array in arrays.items():
        rows, edges = max(1, PAGE_BYTES // max(1, array[:1].nbytes)), [size]
        for start in range(0, len(array), rows):
            flat = np.ascontiguousarray(array[start : start + rows]).reshape(-1)
            # Like bytes of wide numbers compress better side by side.
            planes = np.ascontiguousarray(flat.view(np.uint8).reshape(-1, array.itemsize).T)
            pages.append(compressor.compress(planes.data))
            edges.append(size := size + len(pages[-1]))
        columns[name] = array.dtype.str, array.shape, rows, edges
    text = json.dumps({**facts, "columns": columns}, separators=(",", ":")).encode()
    return b"".join([HEAD.pack(MAGIC, zlib.crc32(text), len(text), size), text, *pages])


@dataclass(frozen=True)
class Record:
    """A whole record, from `offset` to `end`, whose pages begin at `body`."""

    path: Path
    offset: int
    body: int
    end: int
    facts: dict[str, Any]

    @classmethod
    def at(cls, path: Path, offset: int) -> "Record":
        """Reopen a record that `scan` found."""
        record = next(scan(path, offset), None)
        if record is None or record.offset != offset:
            raise AgogError(f"{path} has changed since it was opened")
        return record

    def __contains__(self, name: str) -> bool:
        return name in self.facts["columns"]

    def shapes(self) -> Shapes:
        return {name: column[:2] for name, column in self.facts["columns"].items()}

    def read(self, name: str, rows: np.ndarray | None = None) -> np.ndarray:
        """Return an array, or only these rows of it."""
        with self.path.open("rb") as file, reading(self.path), within(name):
            dtype, shape, page_rows, edges = self.facts["columns"][name]
            confirm(rows is None or ((rows >= 0) & (rows < shape[0])).all(), "lacks some rows")
            out = np.empty(shape if rows is None else (len(rows), *shape[1:]), dtype)
            for page in range(len(edges) - 1) if rows is None else np.unique(rows // page_rows):
                start = page * page_rows
                length = int(min(page_rows, shape[0] - start))
                file.seek(self.body + edges[page])
                size = length * prod(shape[1:]) * out.itemsize
                data = inflated(file.read(edges[page + 1] - edges[page]), size)
                planes = np.frombuffer(data, np.uint8).reshape(out.itemsize, size // out.itemsize)
                values = planes.T.ravel().view(dtype).reshape(length, *shape[1:])
                if rows is None:
                    out[start : start + length] = values
                else:
                    here = rows // page_rows == page
                    out[here] = values[rows[here] - start]
        return out


def inflated(frame: Any, most: int) -> bytes:
    """Decompress a frame of at most this many bytes."""
    try:
        confirm(zstandard.frame_content_size(frame) <= most, "claims too many bytes")
        return zstandard.decompress(frame)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error


def scan(path: Path, offset: int = 0) -> Iterator[Record]:
    """Yield the whole records. Damage is stepped over, and so is the half that a kill leaves."""
    if not path.exists() or not path.stat().st_size:
        return
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        while 0 <= offset <= size - HEAD.size:
            file.seek(offset)
            magic, checksum, length, pages = HEAD.unpack(file.read(HEAD.size))
            body = offset + HEAD.size + length
            text = file.read(length) if magic == MAGIC and body + pages <= size else b""
            if text and zlib.crc32(text) == checksum and (facts := _facts(text, pages)):
                yield Record(path, offset, body, offset := body + pages, facts)
            else:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as view:
                    offset = view.find(MAGIC, offset + 1)


def _facts(text: bytes, pages: int) -> dict[str, Any] | None:
    """The facts, if their arrays fill just these pages. No checksum covers the pages' length."""
    with suppress(ValueError, RecursionError):
        expect(facts := json.loads(text), {"columns": COLUMNS})
        end = 0
        for _, shape, rows, edges in facts["columns"].values():
            confirm(shape and len(edges) == 1 + -(-shape[0] // rows), "lacks pages")
            confirm(edges[0] == end and edges == sorted(edges), "has pages out of order")
            end = edges[-1]
        return facts if end == pages else None
    return None


class RecordFile:
    """A file to append to. After a failed write, the next one takes its place."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path, self.size = path, path.stat().st_size
        self.file = path.open("r+b", buffering=0)

    def append(self, record: bytes) -> None:
        try:
            self.file.seek(self.size)
            rest = memoryview(record)
            while rest:
                rest = rest[self.file.write(rest) :]
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from error
        self.size += len(record)

    def sync(self) -> None:
        sync(self.file.fileno())
