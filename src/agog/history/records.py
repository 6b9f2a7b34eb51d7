"""Append-only files of records. A record is a little JSON and some arrays, in compressed pages."""

import json
import mmap
import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from struct import Struct
from typing import Any

import numpy as np
import zstandard

from agog.errors import AgogError

MAGIC = b"agog"
HEAD = Struct("<4sIIQ")  # magic, the JSON's checksum, its length, and the pages' length
PAGE_BYTES = 2**20  # before compression; reading one row costs one page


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
        return next(scan(path, offset))

    def __contains__(self, name: str) -> bool:
        return name in self.facts["columns"]

    def read(self, name: str, rows: np.ndarray | None = None) -> np.ndarray:
        """Return an array, or only these rows of it."""
        dtype, shape, page_rows, edges = self.facts["columns"][name]
        out = np.empty(shape if rows is None else (len(rows), *shape[1:]), dtype)
        pages = range(len(edges) - 1) if rows is None else np.unique(rows // page_rows)
        with self.path.open("rb") as file:
            for page in pages:
                file.seek(self.body + edges[page])
                try:
                    data = zstandard.decompress(file.read(edges[page + 1] - edges[page]))
                except (zstandard.ZstdError, MemoryError) as error:
                    raise AgogError(f"{self.path} is damaged near byte {self.body:,}") from error
                planes = np.frombuffer(data, np.uint8).reshape(out.itemsize, -1)
                start = page * page_rows
                length = min(page_rows, shape[0] - start)
                values = planes.T.ravel().view(dtype).reshape(length, *shape[1:])
                if rows is None:
                    out[start : start + length] = values
                else:
                    here = rows // page_rows == page
                    out[here] = values[rows[here] - start]
        return out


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
            if text and zlib.crc32(text) == checksum:
                yield Record(path, offset, body, offset := body + pages, json.loads(text))
            else:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as view:
                    offset = view.find(MAGIC, offset + 1)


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
        os.fsync(self.file.fileno())
