"""A drawing: its bit code, and how it looks."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image, ImageDraw

from agog.art.arcs import SHADED, Arc, Chain
from agog.art.bits import Reader, Writer
from agog.art.grid import Stroke
from agog.errors import AgogError
from agog.util.pcg import kernel

VERSION = 1
MAX_BITS = 100_000
KINDS = (Arc, Chain, Stroke)
TURNS = (1, 2, 3, 6)
LINE_WIDTH = 0.008
INK, CONSTRUCTION = "#1b1b1f", "#5b9bd5"

Mark = Arc | Chain | Stroke


@dataclass(frozen=True)
class Drawing:
    """Marks in the square from -1 to 1, with y upwards.

    Where two shaded marks overlap, they cancel, which makes holes. A shaded mark whose ends do not
    meet is closed by a straight line. All the marks are repeated `turns` times round the middle,
    and with `mirrored` also left to right.
    """

    marks: tuple[Mark, ...]
    turns: int = 1
    mirrored: bool = False

    def encode(self) -> bytes:
        writer = Writer()
        writer.gamma(VERSION)
        writer.fixed(TURNS.index(self.turns), 2)
        writer.fixed(self.mirrored, 1)
        writer.gamma(len(self.marks) + 1)
        for mark in self.marks:
            writer.fixed(KINDS.index(type(mark)), 2)
            writer.fixed(mark.width, 2)
            mark.write(writer)
        return bytes(writer)

    @classmethod
    def decode(cls, data: bytes) -> "Drawing":
        try:
            if 8 * len(data) > MAX_BITS:
                raise AgogError(f"it is longer than {MAX_BITS:,} bits")
            reader = Reader(data)
            if (version := reader.gamma()) > VERSION:
                newer = f"format version {version}" if version < 1000 else "no format version"
                raise AgogError(f"it has {newer}, and this agog reads version {VERSION}")
            turns, mirrored, marks = TURNS[reader.fixed(2)], bool(reader.fixed(1)), []
            for _ in range(reader.gamma() - 1):
                if (kind := reader.fixed(2)) >= len(KINDS):
                    raise AgogError("it has an unknown kind of mark")
                marks.append(KINDS[kind].read(reader, reader.fixed(2)))
                marks[-1].points()
            reader.finish()
        except AgogError as error:
            raise AgogError(f"this is not a drawing that agog can read: {error}") from error
        return cls(tuple(marks), turns, mirrored)

    @property
    def bits(self) -> int:
        """The length of its file, with the padding of the last byte."""
        return 8 * len(self.encode())

    def svg(self, construction: bool = False, size: int = 640) -> str:
        shaded = "".join(f"{mark.path()}Z" for mark in self.marks if mark.width == SHADED)
        paths = [f'<path d="{shaded}" fill="{INK}" fill-rule="evenodd"/>'] if shaded else []
        for mark in (mark for mark in self.marks if mark.width != SHADED):
            width = LINE_WIDTH * mark.width
            paths.append(f'<path d="{mark.path()}" stroke="{INK}" stroke-width="{width:g}"/>')
        body = [
            '<g transform="matrix({:.6f} {:.6f} {:.6f} {:.6f} 0 0)">'.format(*copy.T.ravel())
            + f"{''.join(paths)}</g>"
            for copy in self._copies()
        ]
        if construction:
            lines = dict.fromkeys(line for mark in self.marks for line in mark.scaffold())
            style = f'stroke="{CONSTRUCTION}" stroke-width="0.002" opacity="0.6"'
            body.append(f"<g {style}>{''.join(lines)}</g>")
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{size}" height="{size}" '
            'viewBox="-1.02 -1.02 2.04 2.04"><path d="M-2 -2H2V2H-2" fill="white"/>'
            '<g transform="scale(1 -1)" fill="none" stroke-linecap="round" stroke-linejoin="round">'
            f"{''.join(body)}</g></svg>"
        )

    def raster(self, size: int) -> np.ndarray:
        """Which pixels have ink, [size, size], with the top row first."""
        lines, ink = Image.new("1", (size, size)), np.zeros((size, size), bool)
        outlines = [mark.points() for mark in self.marks]
        for copy in self._copies():
            flips = np.zeros((size, size + 1), np.uint8)
            for mark, points in zip(self.marks, outlines, strict=True):
                xy = (points @ copy.T * (1, -1) + 1) * size / 2
                if mark.width == SHADED:
                    _mark_edges(xy - 0.5, flips)
                else:
                    width = math.ceil(LINE_WIDTH * mark.width * size / 2)
                    ImageDraw.Draw(lines).line(xy.ravel().tolist(), 1, width)
            ink |= np.bitwise_xor.accumulate(flips, 1)[:, :-1] > 0
        return ink | np.asarray(lines)

    def _copies(self) -> list[np.ndarray]:
        angles = np.arange(self.turns) * math.tau / self.turns
        return [
            np.array([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]]) * (flip, 1)
            for a, flip in product(angles, (1, -1)[: 1 + self.mirrored])
        ]


@kernel
def _mark_edges(corners: np.ndarray, flips: np.ndarray) -> None:
    """In each row, flip the first pixel whose centre lies beyond each edge of a polygon."""
    size = len(flips)
    for at in range(len(corners)):
        x0, y0, x1, y1 = corners[at - 1, 0], corners[at - 1, 1], corners[at, 0], corners[at, 1]
        for row in range(max(0, math.ceil(min(y0, y1))), min(size, math.ceil(max(y0, y1)))):
            column = math.ceil(x0 + (row - y0) * (x1 - x0) / (y1 - y0))
            flips[row, min(max(column, 0), size)] ^= 1
