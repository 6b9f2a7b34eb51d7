"""Files and folders as items to rank. A file that cannot be read is named, and the rest go on."""

import codecs
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

from agog.errors import AgogError
from agog.models.byte import PIECE_BYTES
from agog.selection import midi, tables

T = TypeVar("T")

ROWS = {
    ".csv": tables.csv_rows,
    ".tsv": tables.csv_rows,
    ".jsonl": tables.json_rows,
    ".ndjson": tables.json_rows,
}
MAX_COMPLAINTS = 5  # about the rows of one file


class Item(NamedTuple):
    """A file, or a row of one, counted from 1. Its `pieces` can be read only once."""

    file: str
    row: int | None
    pieces: Iterable[bytes]


@dataclass
class Reader:
    """Reads items, and gathers what was wrong in `problems`.

    Attributes:
        column: The field of CSV and JSON Lines to read. By default, all of them.
        whole: Take such files as one item each, not one for each row.
    """

    column: str | None = None
    whole: bool = False
    problems: list[str] = field(default_factory=list)

    def items(self, paths: Iterable[str | os.PathLike]) -> Iterator[Item]:
        for path in map(Path, paths):
            for file in self._files_under(path) if os.path.isdir(path) else [path]:  # noqa: PTH112
                yield from self._guarded(file, self._file_items(file))

    def _complain(self, path: object, cause: object) -> None:
        self.problems.append(f"{path}: {getattr(cause, 'strerror', None) or cause}")

    def _files_under(self, folder: Path) -> list[Path]:
        """List a folder's files in order, without hidden ones, devices or linked folders."""
        found = []
        walk = os.walk(folder, onerror=lambda error: self._complain(error.filename, error))
        for parent, folders, names in walk:
            folders[:] = [name for name in folders if not name.startswith(".")]
            paths = [Path(parent, name) for name in names if not name.startswith(".")]
            # A broken link stays in, to be named.
            found += [p for p in paths if os.path.isfile(p) or not os.path.exists(p)]  # noqa: PTH110, PTH113
        if not found:
            self._complain(folder, "a folder with no files")
        return sorted(found)

    def _file_items(self, path: Path) -> Iterator[Item]:
        suffix = path.suffix.lower()
        if path.is_file() and not path.stat().st_size:
            raise AgogError("empty")
        if suffix in midi.SUFFIXES:
            yield Item(str(path), None, [midi.encode(midi.read_notes(path))])
        elif suffix in ROWS and not self.whole:
            yield from self._rows(path)
        elif suffix in ROWS:
            yield from self._file_item(path, _joined(self._rows(path)))
        else:
            yield from self._file_item(path, plain_pieces(path))

    def _file_item(self, path: Path, pieces: Iterator[bytes]) -> Iterator[Item]:
        pieces = self._guarded(path, pieces)
        if first := next(pieces, None):
            yield Item(str(path), None, chain([first], pieces))

    def _guarded(self, path: Path, parts: Iterator[T]) -> Iterator[T]:
        try:
            yield from parts
        except UnicodeDecodeError:
            self._complain(path, "not UTF-8 text: save it as UTF-8")
        except (AgogError, OSError) as error:
            self._complain(path, error)

    def _rows(self, path: Path) -> Iterator[Item]:
        name, faults, found = str(path), 0, False

        def complain(cause: str) -> None:
            nonlocal faults
            faults += 1
            if faults <= MAX_COMPLAINTS:
                self._complain(path, cause)

        with path.open(encoding="utf-8-sig") as file:
            for row, text in enumerate(ROWS[path.suffix.lower()](file, self.column, complain), 1):
                if text:
                    found = True
                    yield Item(name, row, [text.encode(errors="surrogatepass")])
        if faults > MAX_COMPLAINTS:
            self._complain(path, f"and {faults - MAX_COMPLAINTS:,} more bad rows")
        if not (found or faults):
            raise AgogError("no rows" if self.column is None else f"no text in {self.column!r}")


def plain_pieces(path: Path) -> Iterator[bytes]:
    """Yield a file's bytes. A text loses its byte-order mark, and its lines all end alike."""
    with path.open("rb") as file:
        while piece := file.read(PIECE_BYTES):
            if b"\0" not in piece:
                piece = (
                    piece.removeprefix(codecs.BOM_UTF8)
                    .replace(b"\r\n", b"\n")
                    .replace(b"\r", b"\n")
                )
            if not piece:
                raise AgogError("empty")
            yield piece


def _joined(rows: Iterator[Item]) -> Iterator[bytes]:
    lines = bytearray()
    for row in rows:
        lines += b"".join(row.pieces) + b"\n"
        if len(lines) >= PIECE_BYTES:
            yield bytes(lines)
            lines.clear()
    if lines:
        yield bytes(lines)
