"""Reads a history, a few pages at a time."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agog.checkpoint import confirm, reading
from agog.errors import AgogError
from agog.history.chunks import DONE, FIRST, OWN_FRAME, TERMINATED, TRUNCATED, VALID, Order
from agog.history.records import Record
from agog.history.segments import BEGINNING, Segment, marks_known, read_segments, segment_paths
from agog.settings import checked
from agog.transitions import Transitions, map_leaves

FOLDER = "history"  # within a run's


class Chunk(NamedTuple):
    """Where a chunk is. `start` is the number of its first step."""

    segment: Segment
    offset: int
    notes_offset: int | None
    start: int
    steps: int
    episodes: int

    def record(self) -> Record:
        return Record.at(self.segment.path, self.offset)

    def order(self, record: Record) -> Order:
        """Where the steps lie in this chunk's record."""
        order = Order(record.read("flags"))
        own, first = (np.count_nonzero(order.has(flag)) for flag in (OWN_FRAME, FIRST))
        counts = len(order.env), first, len(order.env) + own
        with reading(record.path):
            wanted = self.steps, self.episodes, record.shapes()["frames0"][1][0]
            confirm(counts == wanted, "has flags that do not fit its steps")
        return order

    def notes(self) -> Record | None:
        """What the engine made of these steps. Its `bonus` has one entry for each."""
        if self.notes_offset is None:
            return None
        return Record.at(self.segment.notes_path, self.notes_offset)


def history_folder(path: str | os.PathLike) -> Path:
    """Return the folder of segments, given it or the run's folder that holds it."""
    for folder in (Path(path), Path(path, FOLDER)):
        if segment_paths(folder):
            return folder
    raise AgogError(f"{path} holds no history")


class History:
    """The steps that were committed when this was opened, numbered in the order they happened.

    Steps come back as they were given, in `Transitions` whose leading axes are [step, 1].

    Args:
        path: A history's folder, or a run's.
        superseded: Include the steps that a resume went back on.

    Attributes:
        episodes: How many began. They are numbered in that order.
        problems: What is missing, if the history is damaged. Reading it raises `AgogError`.
    """

    def __init__(self, path: str | os.PathLike, superseded: bool = False) -> None:
        self.path = history_folder(path)
        marks = marks_known(self.path)  # first, since a writer may be adding more
        segments, self.problems = read_segments(self.path)
        if not segments:
            raise AgogError(self.problems[0] if self.problems else f"{path} holds no history")
        newest = segments[-1]
        self.observations, self.actions = newest.observations, newest.actions
        self.reward_name = newest.reward
        marks += [segment.after for segment in segments]
        self._name_lost_segments(max(marks).segment)
        reached = dict(sorted(marks))  # each segment's furthest
        self.chunks: list[Chunk] = []
        self._length = 0
        for segment, steps in [(s, None) for s in segments] if superseded else self._line(segments):
            self._index(segment, steps, reached.get(segment.number, 0))
        self._starts = np.array([chunk.start for chunk in self.chunks], np.int64)
        self.episodes = sum(chunk.episodes for chunk in self.chunks)

    def _name_lost_segments(self, last: int) -> None:
        found = [int(path.stem) for path in segment_paths(self.path)]
        for before, after in pairwise([-1, *found, last + 1]):
            if after > before + 1:
                lost = f" {before + 1}" if after == before + 2 else f"s {before + 1} to {after - 1}"
                self.problems.append(f"{self.path} lacks segment{lost}")

    def _line(self, segments: list[Segment]) -> list[tuple[Segment, int | None]]:
        """The newest segment and its forerunners, each with the number of its steps that count."""
        numbered = {segment.number: segment for segment in segments}
        line: list[tuple[Segment, int | None]] = [(segments[-1], None)]
        while (after := line[-1][0].after) != BEGINNING:
            if after.segment not in numbered:
                self.problems = self.problems or [f"{self.path} has segments that form a loop"]
                break
            line.append((numbered.pop(after.segment), after.steps))
        return line[::-1]

    def _index(self, segment: Segment, steps: int | None, reached: int) -> None:
        notes = {record.facts["start"]: record.offset for record in segment.notes()}
        base = self._length
        for record in segment.chunks():
            start, count, episodes = (record.facts[key] for key in ("start", "steps", "episodes"))
            if steps is not None and start >= steps:
                break
            if base + start < self._length:
                self.problems.append(f"{segment.path} holds step {start:,} twice")
                continue
            self._skip_to(base + start)
            self.chunks.append(
                Chunk(segment, record.offset, notes.get(start), base + start, count, episodes)
            )
            self._length += count
        self._skip_to(base + (steps or 0))
        # Notes are written after their chunk, so a kill never leaves them without it.
        if steps is None and base + max([*notes, reached - 1]) >= self._length:
            self.problems.append(f"{self.path} lacks steps from {self._length:,} on")

    def _skip_to(self, step: int) -> None:
        if step > self._length:
            self.problems.append(f"{self.path} lacks steps {self._length:,} to {step - 1:,}")
            self._length = step

    def __len__(self) -> int:
        return self._length

    @property
    def bytes(self) -> int:
        """The size on disk."""
        return sum(path.stat().st_size for path in self.path.iterdir())

    def __getitem__(self, index: Any) -> Transitions:
        """Read a range of steps, one step, or those in an array of step numbers."""
        if isinstance(index, slice):
            return self._read(np.arange(*index.indices(len(self))))
        steps = np.ravel(index)
        if steps.size and steps.dtype.kind not in "iu":
            raise AgogError(f"steps are picked by whole numbers, not by {steps.dtype}")
        if ((steps >= len(self)) | (steps < -len(self))).any():
            raise IndexError(f"the history has only {len(self):,} steps")
        return self._read(steps.astype(np.int64) % max(1, len(self)))

    def sample(self, count: int, rng: np.random.Generator | int | None = None) -> Transitions:
        """Draw steps evenly, with replacement."""
        count = checked("count", count, int)
        return self._read(np.random.default_rng(rng).integers(max(1, len(self)), size=count))

    def episode(self, number: int) -> Transitions:
        """Read one episode, as far as it was played."""
        return self._read(self.episode_steps(number))

    def episode_steps(self, number: int, limit: float = np.inf) -> np.ndarray:
        """Return the numbers of an episode's steps, stopping soon after `limit` of them."""
        if not -self.episodes <= number < self.episodes:
            raise IndexError(f"the history has only {self.episodes:,} episodes")
        number %= self.episodes
        home = int(np.searchsorted(self._begun, number, "right"))
        found: list[np.ndarray] = []
        end = self.chunks[home].start
        for chunk in self.chunks[home:]:
            if chunk.segment is not self.chunks[home].segment or chunk.start != end:
                break
            order = chunk.order(chunk.record())
            envs, flags = order.env[order.by_time], order.flags[order.by_time]
            if not found:
                begin = np.flatnonzero(flags & FIRST)[number - self._begun[home]]
                env, envs[:begin], flags[begin] = envs[begin], -1, flags[begin] & ~FIRST
            own = np.flatnonzero(envs == env)
            later = np.cumsum(flags[own] & FIRST) > 0
            found.append(chunk.start + own[~later])
            if (flags[own] & (FIRST | DONE)).any() or sum(map(len, found)) >= limit:
                break
            end += chunk.steps
        return np.concatenate(found)

    def blocks(self) -> Iterator[Transitions]:
        """Yield everything as [time, env] blocks, which an engine can observe again."""
        for chunk in self.chunks:
            valid = chunk.record().read("flags").T & VALID != 0
            place = np.maximum(np.cumsum(valid).reshape(valid.shape) - 1, 0)
            block = self[chunk.start : chunk.start + chunk.steps][place, 0]
            for name in ("reward", "terminated", "truncated", "valid", "first"):
                getattr(block, name)[~valid] = 0
            yield block

    def bonus(self, steps: Any) -> np.ndarray:
        """Return what these steps were paid, to three digits; NaN where that is not known."""
        steps = np.ravel(steps)
        bonus = np.full(len(steps), np.nan, np.float32)
        for chunk, places in self._by_chunk(steps):
            if (notes := chunk.notes()) is not None:
                bonus[places] = notes.read("bonus", steps[places] - chunk.start)
        return bonus

    @cached_property
    def _begun(self) -> np.ndarray:
        return np.cumsum([chunk.episodes for chunk in self.chunks])

    def _by_chunk(self, steps: np.ndarray) -> Iterator[tuple[Chunk, np.ndarray]]:
        homes = np.searchsorted(self._starts, steps, "right") - 1
        order = np.argsort(homes, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(homes[order])) + 1):
            if len(places):
                home, last = homes[places[0]], steps[places].max()
                if home < 0 or last >= self.chunks[home].start + self.chunks[home].steps:
                    raise AgogError(self.problems[0] if self.problems else f"no step {last:,}")
                yield self.chunks[home], places

    def _read(self, steps: np.ndarray) -> Transitions:
        if not self.chunks:
            raise AgogError(f"the history {self.path} has no steps")
        if not len(steps):
            return self._read(self._starts[:1])[:0]
        groups = list(self._by_chunk(steps))
        blocks = [self._rows(chunk, steps[places] - chunk.start) for chunk, places in groups]
        joined = blocks[0] if len(blocks) == 1 else Transitions.concatenate(blocks)
        order = np.concatenate([places for _, places in groups])
        return joined if (np.diff(order) > 0).all() else joined[np.argsort(order)]

    def _rows(self, chunk: Chunk, steps: np.ndarray) -> Transitions:
        record = chunk.record()
        order = chunk.order(record)
        rows = order.by_time[steps]
        both = np.concatenate([order.next_frame[rows] - 1, order.next_frame[rows]])
        frames = [record.read(f"frames{at}", both) for at in range(len(self.observations.parts))]
        actions = [record.read(f"action{at}", rows) for at in range(len(self.actions.parts))]
        fields = {
            "obs": self.observations.nest([values[: len(rows)] for values in frames]),
            "action": self.actions.nest(actions),
            "next_obs": self.observations.nest([values[len(rows) :] for values in frames]),
            "reward": record.read("reward", rows),
            "terminated": order.has(TERMINATED)[rows],
            "truncated": order.has(TRUNCATED)[rows],
            "valid": np.ones(len(rows), bool),
            "first": order.has(FIRST)[rows],
        }
        return Transitions(**map_leaves(lambda values: values[:, None], fields))
