"""Appends transitions to a history."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agog import checkpoint
from agog.errors import AgogError
from agog.history import records
from agog.history.chunks import FIRST, TERMINATED, TRUNCATED, VALID, Block, to_columns
from agog.history.segments import (
    BEGINNING,
    Mark,
    Segment,
    marks_known,
    read_segments,
    segment_path,
    segment_paths,
)
from agog.spaces import Layout
from agog.transitions import Transitions, to_numpy

CHUNK_ROWS = 4096  # waiting rows are committed at the next `note` once there are this many,
MAX_WAITING_BYTES = 2**27  # and at once if they are this large
MAX_WAITING_SECONDS = 30.0  # or this old
BONUS_BITS = 0xFFFFF000  # three digits are plenty for a note, and the rest would not compress


class HistoryWriter:
    """The only writer of a history, until `close`.

    Committed steps outlive a kill of this process; those before a `mark`, a power cut too.

    Args:
        path: The history's folder.
        observations: Which parts of an observation to keep.
        actions: Likewise.
        reward: The name of the reward whose bonuses are noted.
        resume: Allow a folder that already holds a history.
        after: Where to go on from, in place of the end. Later steps are kept, as superseded.

    Attributes:
        positions: [env, 2] arrays of where the agents were, to be noted with the next chunk.
    """

    def __init__(
        self,
        path: str | os.PathLike,
        observations: Layout,
        actions: Layout,
        reward: Any = None,
        resume: bool = False,
        after: tuple[int, int] | None = None,
    ) -> None:
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = checkpoint.lock(self.path)
        try:
            self.segment = self._next_segment(observations, actions, reward, resume, after)
            self._earlier_bytes = sum(entry.stat().st_size for entry in self.path.iterdir())
            self._steps = self.segment.create()
            self._notes = records.RecordFile(self.segment.notes_path)
        except BaseException:
            self._lock.release()
            raise
        self.positions: list[np.ndarray] = []
        self._written = 0
        self._playing: np.ndarray | None = None
        self._figures: Mapping[str, float] = {}
        self._discoveries: list[dict] = []
        self._kept: np.ndarray | None = None
        self._opened = time.monotonic()
        self._clear()

    def _next_segment(
        self, observations: Layout, actions: Layout, reward: Any, resume: bool, after: Any
    ) -> Segment:
        if segment_paths(self.path) and not resume:
            raise AgogError(
                f"{self.path} already holds a history. Go on with it by "
                "keep_history(path, resume=True), or choose another folder"
            )
        segments, problems = read_segments(self.path)
        if problems:
            raise AgogError(f"cannot go on with the history: {problems[0]}. Move it away")
        if segments and (segments[-1].observations, segments[-1].actions) != (
            observations,
            actions,
        ):
            raise AgogError(
                f"the history {self.path} has other spaces ({segments[-1].observations}; "
                f"{segments[-1].actions}) than these ({observations}; {actions})"
            )
        if after is None or after[0] not in (BEGINNING.segment, *(s.number for s in segments)):
            after = segments[-1].end() if segments else BEGINNING
        # A lost segment's number is never used again, so that readers see the gap.
        path = segment_path(self.path, max(marks_known(self.path), default=BEGINNING).segment + 1)
        return Segment(path, observations, actions, Mark(*after), reward)

    @property
    def bytes(self) -> int:
        """The size of the whole history on disk."""
        return self._earlier_bytes + self._steps.size + self._notes.size

    def add(self, steps: Transitions, bonus: Any) -> None:
        """Copy a checked block, and its bonus, to wait for the next commit."""
        if self._steps.file.closed:
            raise AgogError(f"the history {self.path} is closed")
        reward = np.array(to_numpy(steps.reward))
        if not reward.size:
            return
        flags = VALID if steps.valid is None else _flag(steps.valid, VALID)
        flags = flags | _flag(steps.terminated, TERMINATED) | _flag(steps.truncated, TRUNCATED)
        if steps.first is not None:
            flags = flags | _flag(steps.first, FIRST)
        obs, action, next_obs = (
            [array.copy() for array in layout.arrays(values, reward.shape, "a transition")]
            for layout, values in (
                (self.segment.observations, steps.obs),
                (self.segment.actions, steps.action),
                (self.segment.observations, steps.next_obs),
            )
        )
        if not self._waiting:
            self._deadline = time.monotonic() + MAX_WAITING_SECONDS
        self._waiting.append(Block(obs, action, next_obs, reward, flags))
        self._bonuses.append(np.array(to_numpy(bonus), np.float32))
        self._rows += reward.size
        self._size += sum(array.nbytes for array in obs)
        if self._size > MAX_WAITING_BYTES or time.monotonic() > self._deadline:
            self.commit()

    def note(
        self, figures: Mapping[str, float], discoveries: list[dict], kept: np.ndarray | None
    ) -> None:
        """Take what the engine knows after an update, and commit if a chunk is full."""
        self._figures, self._kept = figures, kept
        if discoveries and discoveries[-1]["steps"] == figures["transitions"]:
            self._discoveries.append(discoveries[-1])
        if self._rows >= CHUNK_ROWS:
            self.commit()

    def commit(self) -> None:
        """Write the waiting steps. If that fails they go on waiting."""
        if not self._waiting:
            return
        block = _joined(self._waiting)
        if self._playing is None:
            self._playing = np.zeros(block.flags.shape[1], bool)
        columns, playing = to_columns(block, self._playing)
        start, count = self._written, len(columns["reward"])
        bonus = np.concatenate(self._bonuses)[block.flags & VALID != 0]
        notes = {"bonus": (bonus.view(np.uint32) & BONUS_BITS).view(np.float32)}
        if self._kept is not None:
            notes["kept"] = self._kept
        if self.positions:
            notes["positions"] = np.concatenate(self.positions)
        if count:
            begun = int(np.count_nonzero(columns["flags"] & FIRST))
            facts = {"start": start, "steps": count, "episodes": begun}
            self._steps.append(records.pack(facts, columns))
        self._playing, self._written, self.positions = playing, start + count, []
        self._clear()
        if count:
            seconds = round(time.monotonic() - self._opened, 3)
            found, self._discoveries = self._discoveries, []
            figures = {name: float(value) for name, value in self._figures.items()}
            told = {"start": start, "seconds": seconds, "figures": figures, "discoveries": found}
            self._notes.append(records.pack(told, notes))

    def mark(self) -> Mark:
        """Put everything on the disk, and return the place that a later writer may go on from."""
        if not self._steps.file.closed:
            self.commit()
            self._steps.sync()
            self._notes.sync()
        return Mark(self.segment.number, self._written)

    def close(self) -> None:
        try:
            self.mark()
        finally:
            self._steps.file.close()
            self._notes.file.close()
            self._lock.release()

    def _clear(self) -> None:
        self._waiting: list[Block] = []
        self._bonuses: list[np.ndarray] = []
        self._rows, self._size, self._deadline = 0, 0, 0.0


def _flag(values: Any, flag: np.uint8) -> np.ndarray:
    return to_numpy(values).astype(bool) * flag


def _joined(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    *spaces, rewards, flags = zip(*blocks, strict=True)
    obs, action, next_obs = (
        [np.concatenate(parts) for parts in zip(*field, strict=True)] for field in spaces
    )
    return Block(obs, action, next_obs, np.concatenate(rewards), np.concatenate(flags))
