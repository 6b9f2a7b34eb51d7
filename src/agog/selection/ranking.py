"""Which item to take next: by bits saved for each byte, with the known and the noise last."""

import heapq
from collections.abc import Iterable, Iterator
from hashlib import sha256
from tempfile import TemporaryFile
from typing import Any, BinaryIO, NamedTuple

from agog.selection.items import Item
from agog.selection.observer import Observer
from agog.selection.verdict import Tally, Verdict

# In a playlist, an item that has lost less than this since it was last scored keeps its turn.
KEPT_SHARE, KEPT_BITS = 0.9, 0.005


class Ranked(NamedTuple):
    file: str
    row: int | None
    size: int
    bits_per_byte: float
    saving: float
    verdict: Verdict

    @property
    def place(self) -> tuple[int, float]:
        """Sorts the best first."""
        return self.verdict != "learnable", -self.saving

    @property
    def interestingness(self) -> float:
        """The saving, except that only a learnable item is above 0, and it is never below."""
        return max(0.0, self.saving) if self.verdict == "learnable" else min(0.0, self.saving)

    def summary(self) -> dict[str, Any]:
        return {
            "path": self.file if self.row is None else f"{self.file}#{self.row}",
            "row": self.row,
            "bytes": self.size,
            "bits_per_byte": self.bits_per_byte,
            "interestingness": self.interestingness,
            "verdict": self.verdict,
        }


class Ranker:
    """Ranks items for an observer. It knows an exact copy however short or long ago it was."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.digests: set[bytes] = set()

    def learn(self, item: Item) -> None:
        for piece in item.pieces:
            if (digest := _digest(piece)) not in self.digests:
                self.digests.add(digest)
                self.observer.learn(piece)

    def judge(self, item: Item) -> Ranked:
        tally, copy = Tally(), bool(self.digests)
        for piece in item.pieces:
            tally.add(piece, *self.observer.trial(piece))
            copy = copy and _digest(piece) in self.digests
        verdict = "known" if copy else tally.verdict
        return Ranked(*item[:2], tally.size, tally.after / tally.size, tally.saving, verdict)

    def rank(self, items: Iterable[Item]) -> list[Ranked]:
        """Judge each item by itself, best first."""
        return sorted(map(self.judge, items), key=lambda ranked: ranked.place)

    def playlist(self, items: Iterable[Item]) -> list[Ranked]:
        """Learn each pick before choosing the next.

        Learning seldom makes an item more interesting, so only the leader is judged again. It goes
        back in the queue only if it has lost a share of its score, which keeps the time linear.
        """
        with TemporaryFile() as spool:
            queue = []
            for number, item in enumerate(items):
                start, sizes = spool.tell(), [spool.write(piece) for piece in item.pieces]
                ranked = self.judge(Item(*item[:2], _reread(spool, start, sizes)))
                queue.append((ranked.place, number, 0, ranked, start, sizes))
            heapq.heapify(queue)
            picks: list[Ranked] = []
            learned = 0
            while queue:
                _, number, judged_at, ranked, start, sizes = heapq.heappop(queue)
                if judged_at < learned:
                    stale = ranked
                    ranked = self.judge(Item(*stale[:2], _reread(spool, start, sizes)))
                    if _has_sunk(ranked, stale):
                        heapq.heappush(queue, (ranked.place, number, learned, ranked, start, sizes))
                        continue
                picks.append(ranked)
                if ranked.verdict == "learnable":
                    self.learn(Item(*ranked[:2], _reread(spool, start, sizes)))
                    learned += 1
        return picks


def _has_sunk(now: Ranked, then: Ranked) -> bool:
    fell = now.interestingness < KEPT_SHARE * then.interestingness - KEPT_BITS
    return then.verdict == "learnable" and (now.verdict != "learnable" or fell)


def _reread(spool: BinaryIO, start: int, sizes: list[int]) -> Iterator[bytes]:
    spool.seek(start)
    yield from map(spool.read, sizes)


def _digest(piece: bytes) -> bytes:
    return sha256(piece).digest()[:12]
