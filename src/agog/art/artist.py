"""An artist (ours) whose only pay is an observer's progress."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from agog.art import circles
from agog.art.arcs import SHADED, Arc, Chain, Link
from agog.art.drawing import Drawing, Mark
from agog.checkpoint import COUNT, Either, Stateful, confirm
from agog.errors import AgogError
from agog.selection.observer import Observer

FORMAT = "artist", 1
MOTIFS = 6  # in a style
RETINA = 96  # pixels a side
SKETCHES = 4  # styles tried before one is taken up
BOREDOM = 0.5  # of the mean pay so far


class Artist(Stateful):
    """Works in one style for as long as the observer learns from it, and then invents another.

    A style is a symmetry and a few motifs, and a drawing is a choice of those. Showing one pays
    the bits that the observer then saves on another drawing of the style, which it has not learned.

    Attributes:
        pays: For each showing, the place in the gallery of its style, and its pay.
        gallery: The code of each style's best-paid drawing, as a list of bytes.
    """

    saved = ("rng", "style", "pays", "gallery")

    def __init__(self, observer: Observer | None = None, seed: int = 0) -> None:
        self.observer, self.rng = observer or Observer(), np.random.default_rng(seed)
        self.style: int | None = None  # its seed
        self.pays: list[list[Any]] = []
        self.gallery: list[list[int]] = []

    @property
    def finished(self) -> int:
        """The number of styles that the observer has tired of."""
        return len(self.gallery) - (self.style is not None)

    def drawings(self) -> list[Drawing]:
        return [Drawing.decode(bytes(code)) for code in self.gallery]

    def show(self) -> float:
        """Show the observer one drawing. Returns the pay."""
        if self.style is None:
            self.style = max(self.rng.integers(2**31, size=SKETCHES).tolist(), key=self._promise)
            self.gallery.append([])
        style, piece = invent_style(self.style), len(self.gallery) - 1
        drawing, sibling = self._two_drawings(style)
        unseen = as_seen(sibling)
        before = self.observer.beauty(unseen)
        self.observer.learn(as_seen(drawing))
        pay = self.observer.beauty(unseen) - before
        earlier = [paid for place, paid in self.pays if place == piece]
        if pay > max(earlier, default=-np.inf):
            self.gallery[piece] = list(drawing.encode())
        self.pays.append([piece, pay])
        if earlier and (earlier[-1] + pay) / 2 <= BOREDOM * abs(np.mean(self.pays, 0)[1]):
            self.style = None
        return pay

    def saved_forms(self) -> dict[str, Any]:
        return {"style": Either(None, COUNT), "pays": [(COUNT, float)], "gallery": [[range(256)]]}

    def state(self) -> dict[str, Any]:
        return super().state() | {"observer": self.observer.model.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        confirm(self.drawings() or self.style is None, "has a style and no drawing")
        self.observer.model.restore(state["observer"])

    def _promise(self, seed: int) -> float:
        pair = self._two_drawings(invent_style(seed))
        return self.observer.interestingness(b"".join(map(as_seen, pair)))

    def _two_drawings(self, style: Drawing) -> list[Drawing]:
        choices = list(combinations(style.marks, MOTIFS - 2))
        chosen = self.rng.choice(len(choices), 2, replace=False)
        return [replace(style, marks=choices[index]) for index in chosen]


def as_seen(drawing: Drawing) -> bytes:
    """The observer sees pixels, not the code."""
    return np.packbits(drawing.raster(RETINA)).tobytes()


def invent_style(seed: int) -> Drawing:
    """Random motifs that lie within the frame, under a random symmetry."""
    rng, marks = np.random.default_rng(seed), list[Mark]()
    while len(marks) < MOTIFS:
        with suppress(AgogError):
            mark = _motif(rng)
            if np.hypot(*mark.points().T).max() <= 1:
                marks.append(mark)
    turns = int(rng.choice([1, 2, 3, 6]))
    return Drawing(tuple(marks), turns, turns < 3 or bool(rng.integers(2)))


def _motif(rng: np.random.Generator) -> Mark:
    def circle(level: Any) -> circles.Circle:
        i, j = rng.choice(circles.circles_of(int(level))).tolist()
        return int(level), i, j

    width = int(rng.integers(1, 4))
    if rng.random() < 0.85:  # most of these fail, as their circles do not meet
        own, start, end = map(circle, rng.integers(3, size=3))
        return Arc(own, start, end, (int(rng.integers(2)), int(rng.integers(2))), width)
    links = [Link(*rng.integers([2, 3, 9]).tolist()) for _ in range(rng.integers(2, 5))]
    start = circle(rng.integers(2, 4))
    return Chain(start, int(rng.integers(6)), tuple(links), width if rng.integers(2) else SHADED)
