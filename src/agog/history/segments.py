"""The segments of a history, and which of their steps count."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agog import checkpoint
from agog.checkpoint import COUNT, Either, confirm, expect, reading
from agog.checkpoint.run_folder import DISCOVERIES, RunFolder
from agog.errors import AgogError
from agog.history import records
from agog.spaces import Layout

FORMAT = "history", 2  # from 2 on, a header can mark a picture as unrounded
NUMBERS = range(10**6)  # of segments
HEADER = {"after": (range(-1, NUMBERS.stop), COUNT), "reward": Either(None, {str: float}, str)}
CHUNK = dict.fromkeys(("start", "steps", "episodes"), COUNT)
NOTES = {
    "start": COUNT,
    "seconds": float,
    "figures": {str: float},
    "discoveries": DISCOVERIES,
    "columns": {"bonus": (str, (COUNT,), int, list)},
}


class Mark(NamedTuple):
    """A place in a history: after this many of a segment's steps."""

    segment: int
    steps: int


BEGINNING = Mark(-1, 0)


@dataclass(frozen=True)
class Segment:
    """What one writer wrote. It goes on from `after`; what else followed that is superseded."""

    path: Path
    observations: Layout
    actions: Layout
    after: Mark
    reward: str | dict[str, float] | None

    @property
    def number(self) -> int:
        return int(self.path.stem)

    @property
    def notes_path(self) -> Path:
        return self.path.with_suffix(".notes")

    def header(self) -> bytes:
        spaces = {"observations": self.observations.describe(), "actions": self.actions.describe()}
        return checkpoint.dumps(*FORMAT, spaces | {"after": self.after, "reward": self.reward})

    @classmethod
    def from_header(cls, path: Path, header: bytes) -> "Segment":
        state = checkpoint.loads(*FORMAT, header, path)
        with reading(path):
            expect(state, HEADER)
            spaces = (Layout.from_description(state[key]) for key in ("observations", "actions"))
            return cls(path, next(spaces), next(spaces), Mark(*state["after"]), state["reward"])

    def create(self) -> records.RecordFile:
        """Make the file, with its header."""
        header = records.pack({}, {"header": np.frombuffer(self.header(), np.uint8)})
        checkpoint.write_atomically(self.path, header)
        return records.RecordFile(self.path)

    def chunks(self) -> Iterator[records.Record]:
        """The chunks that are whole."""
        for record in records.scan(self.path):
            with suppress(AgogError):
                self.check_chunk(record.facts, record.shapes())
                yield record

    def notes(self) -> Iterator[records.Record]:
        """The notes that are whole."""
        for record in records.scan(self.notes_path):
            with suppress(AgogError):
                expect(record.facts, NOTES)
                yield record

    def check_chunk(self, facts: Mapping[str, Any], shapes: records.Shapes) -> None:
        """Raise unless a chunk's arrays fit its count of steps, and the spaces."""
        expect(facts, CHUNK)
        expect(shapes, {"flags": (frozenset({"|u1"}), (COUNT, COUNT)), "frames0": (str, [COUNT])})
        steps, flags, frames = facts["steps"], shapes["flags"][1], shapes["frames0"][1][:1]
        fits = frames and facts["episodes"] <= steps < frames[0] <= 2 * steps <= 2 * prod(flags)
        wanted = {"flags": flags, "reward": [steps]}
        for name, layout, rows in (
            ("action", self.actions, [steps]),
            ("frames", self.observations, frames),
        ):
            wanted |= {f"{name}{at}": [*rows, *part.shape] for at, part in enumerate(layout.parts)}
        found = {name: shape for name, (_, shape) in shapes.items()}
        confirm(fits and found == wanted, "has arrays that do not fit its steps")

    def end(self) -> Mark:
        ends = (chunk.facts["start"] + chunk.facts["steps"] for chunk in self.chunks())
        return Mark(self.number, max(ends, default=0))


def segment_path(folder: Path, number: int) -> Path:
    return folder / f"{number:06}.steps"


def segment_paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]" * 6 + ".steps"))


def marks_known(folder: Path) -> list[Mark]:
    """Places that this history is known to have reached, whether or not their steps are there."""
    marks = [Mark(int(path.stem), 0) for path in folder.glob("[0-9]" * 6 + ".notes")]
    marks += [Mark(int(path.stem), 0) for path in segment_paths(folder)]
    run = RunFolder(folder.absolute().parent)
    if run.history_path == folder.absolute():
        with suppress(AgogError, OSError):  # a history does not depend on its run
            expect(mark := run.load()["curiosity"].get("history_mark"), (NUMBERS, COUNT))
            marks.append(Mark(*mark))
    return marks


def read_segments(folder: Path) -> tuple[list[Segment], list[str]]:
    """Return the segments, oldest first, and a message for each that cannot be read."""
    segments, problems = [], []
    for path in segment_paths(folder):
        record = next(records.scan(path), None)
        try:
            if record is None or "header" not in record:
                raise AgogError(f"{path} is damaged: it has no header")
            segments.append(Segment.from_header(path, record.read("header").tobytes()))
        except AgogError as error:
            problems.append(str(error))
    return segments, problems
