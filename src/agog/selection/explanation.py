"""Where in a text or tune the surprise and the savings lie."""

import os
import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agog.errors import AgogError
from agog.selection import midi
from agog.selection.items import plain_pieces
from agog.selection.observer import Observer
from agog.selection.verdict import Tally

MAX_BYTES = 1 << 22
SHADES = 4
SURPRISE_STEP, SAVING_STEP = 2.0, 1.0  # bits for each byte, from one shade to the next
_WORD = re.compile(rb"\S{1,24}[\x80-\xbf]{0,3}[ \t]*|\s")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Span(NamedTuple):
    """A word or note. `surprise` is its cost before the trial update, and both are in bits."""

    text: str
    line: int
    size: int
    surprise: float
    saved: float

    @property
    def shade(self) -> tuple[str, int]:
        """Which of its two figures to colour it by, and how strongly, from 0 to SHADES - 1."""
        saving = int(self.saved / self.size / SAVING_STEP + 0.5)
        if saving > 0:
            return "saved", min(saving, SHADES - 1)
        return "surprise", min(int(self.surprise / self.size / SURPRISE_STEP), SHADES - 1)


@dataclass(frozen=True)
class Explanation:
    path: str
    unit: str  # what a span's `line` counts
    spans: list[Span]
    tally: Tally

    def summary(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "bytes": self.tally.size,
            "bits_per_byte": self.tally.after / self.tally.size,
            "surprise_bits": self.tally.before,
            "saved_bits": self.tally.before - self.tally.after,
            "verdict": self.tally.verdict,
        }

    def lines(self) -> list[list[Span]]:
        return [list(spans) for _, spans in groupby(self.spans, lambda span: span.line)]

    def highlights(self, count: int = 3) -> list[Span]:
        """Return the lines that saved the most bits, each as one span."""
        lines = [
            Span(
                "".join(span.text for span in spans).strip(),
                spans[0].line,
                sum(span.size for span in spans),
                sum(span.surprise for span in spans),
                sum(span.saved for span in spans),
            )
            for spans in self.lines()
        ]
        lines.sort(key=lambda line: -line.saved)
        return [line for line in lines[:count] if line.saved >= 1]

    def html(self) -> str:
        from jinja2 import Environment, PackageLoader

        pages = Environment(loader=PackageLoader("agog.selection", "."), autoescape=True)
        page = pages.get_template("explanation.html")
        return page.render(explanation=self, name=printable(self.path), **self.summary())


def explain(observer: Observer, path: str | os.PathLike) -> Explanation:
    """Split a file into words, or a MIDI file into notes, and give each its bits."""
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise AgogError(f"{path} is over {MAX_BYTES >> 20} MiB, the most that can be explained")
    tune = path.suffix.lower() in midi.SUFFIXES
    try:
        data, parts = _notes(path) if tune else _words(path)
    except AgogError as error:
        raise AgogError(f"{path}: {error}") from error
    before, after = observer.trial(data)
    tally = Tally()
    tally.add(data, before, after)
    starts = np.cumsum([0, *(size for _, _, size in parts[:-1])])
    figures = np.add.reduceat([before, before - after], starts, 1, np.float64).T.tolist()
    spans = [Span(*part, *pair) for part, pair in zip(parts, figures, strict=True)]
    return Explanation(str(path), "phrase" if tune else "line", spans, tally)


def printable(text: str) -> str:
    """Replace what a terminal would obey, or could not show."""
    return _CONTROLS.sub("\ufffd", text)


def _words(path: Path) -> tuple[bytes, list[tuple[str, int, int]]]:
    data, parts, line = b"".join(plain_pieces(path)), [], 1
    if not data:
        raise AgogError("empty")
    for word in _WORD.findall(data):
        parts.append((printable(word.decode(errors="replace")), line, len(word)))
        line += word == b"\n"
    return data, parts


def _notes(path: Path) -> tuple[bytes, list[tuple[str, int, int]]]:
    """A phrase is eight beats of one voice."""
    notes, parts = midi.read_notes(path), []
    for line, (_, phrase) in enumerate(groupby(notes, lambda n: (n.voice, n.beat // 8)), 1):
        parts += [(f"{note.name} ", line, 1) for note in phrase]
        parts[-1] = parts[-1][0] + "\n", line, 1
    return midi.encode(notes), parts
