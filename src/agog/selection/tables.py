"""The rows of CSV and JSON Lines files, as people and spreadsheets save them."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TextIO

from agog.errors import AgogError, unknown

Complain = Callable[[str], None]

DELIMITERS = ",;\t|"
SAMPLE_LINES = 200  # enough to find the header and the delimiter
MAX_CELL = 1 << 28
_FENCE = re.compile(r"```\w*")  # around a table that was copied from Markdown
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")


def json_rows(file: TextIO, field: str | None, complain: Complain) -> Iterator[str]:
    """Yield each record's text: that of `field`, or else all its values. A bad one's is empty."""
    started = False
    for number, line in enumerate(file, 1):
        if not line.strip() or _FENCE.fullmatch(line.strip()):
            continue
        try:
            text = _text(_chosen(json.loads(line, strict=False), field))
        except AgogError as error:
            text = ""
            complain(f"line {number}: {error}")
        except (ValueError, RecursionError) as error:
            if not started and not set(line) & set('{}[]"'):
                continue  # a title
            text = ""
            complain(f"line {number}: not JSON ({getattr(error, 'msg', error)})")
        started = True
        yield text


def csv_rows(file: TextIO, field: str | None, complain: Complain) -> Iterator[str]:
    """Yield each row's text: that of `field`, or else all its cells. A bad one's is empty."""
    csv.field_size_limit(max(MAX_CELL, csv.field_size_limit()))
    sample = list(islice(file, SAMPLE_LINES))
    delimiter, skipped, header = _layout(sample, field)
    column = None if field is None else _folded(header).index(_fold(field))
    if column is None and all(_NUMBER.fullmatch(cell) for cell in header if cell):
        skipped -= 1  # these are values, so there is no header
    file.seek(0)
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in islice(_filled(reader), skipped, None):
            if any(row[len(header) :]):
                complain(f"line {reader.line_num}: more cells than the header's {len(header)}")
                yield ""
            else:
                yield "\t".join(row if column is None else row[column : column + 1]).strip()
    except csv.Error as error:
        raise AgogError(f"line {reader.line_num}: damaged CSV ({error})") from error


def _layout(sample: list[str], field: str | None) -> tuple[str, int, list[str]]:
    """Return the delimiter under which most rows fit the header, its row's number, and it."""
    layouts = []
    for delimiter in DELIMITERS:
        rows = list(_filled(csv.reader(sample, delimiter=delimiter, skipinitialspace=True)))
        if not rows:
            raise AgogError("no rows")
        # A title is narrower than the table, even where it is padded with empty cells.
        widths = [max(at for at, cell in enumerate(row, 1) if cell) for row in rows]
        usual = sorted(widths)[len(widths) // 2]
        top = next(at for at, width in enumerate(widths) if width >= usual)
        naming = [at for at, row in enumerate(rows) if field and _fold(field) in _folded(row)]
        top = top if not naming or top in naming else naming[0]
        fit = sum(len(row) == len(rows[top]) for row in rows[top:]) / len(rows[top:])
        merit = bool(naming), usual > 1 and fit > 0.5, fit, usual
        layouts.append((merit, delimiter, top + 1, rows[top]))
    merit, delimiter, skipped, header = max(layouts, key=lambda layout: layout[0])
    if field is not None and not merit[0]:
        raise unknown("field", field, header)
    if field is not None and _folded(header).count(_fold(field)) > 1:
        raise AgogError(f"more than one column is named {field!r}")
    return delimiter, skipped, header


def _filled(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    stripped = ([cell.strip() for cell in row] for row in rows)
    return (
        row for row in stripped if any(row) and not (len(row) == 1 and _FENCE.fullmatch(row[0]))
    )


def _chosen(record: Any, field: str | None) -> Any:
    if field is None:
        return record
    if not isinstance(record, dict):
        raise AgogError(f"not an object, so it has no field {field!r}")
    if field in record:
        return record[field]
    for key, value in record.items():
        if _fold(key) == _fold(field):
            return value
    raise unknown("field", field, record)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n").strip()
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return "\t".join(map(_text, parts)).strip()
    return "" if value is None else json.dumps(value)


def _fold(name: str) -> str:
    return name.strip().casefold()


def _folded(names: list[str]) -> list[str]:
    return [_fold(name) for name in names]
