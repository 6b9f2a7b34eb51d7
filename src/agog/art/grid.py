"""The grid of Schmidhuber's "Facial Beauty and Fractal Geometry" (1998), and a face of ours on it.

Lengths are in sixteenths of the square's side, from its middle. Heights shrink by 15/16 at the end.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from agog.art.arcs import SHADED
from agog.art.bits import Reader, Writer
from agog.errors import AgogError

# A line (family, n) is a·u + b·v = n, with the family's (a, b). Each refinement halves n's spacing.
NORMALS = np.array([(-1, 1), (1, 1), (-1 / 8, 1), (1 / 8, 1), (1, -1 / 8), (1, 1 / 8)])
RISING, FALLING, GENTLE_RISE, GENTLE_FALL, STEEP_RISE, STEEP_FALL = range(6)
SCALE = np.array([1, 15 / 16]) / 8
REACH = 16
MAX_REFINEMENTS = 8

Line = tuple[int, float]


def lines_of(family: int, refinements: int = 0) -> list[Line]:
    parts = 2**refinements
    return [(family, n / parts) for n in range(-REACH * parts, REACH * parts + 1)]


def crossing(first: Line, second: Line) -> np.ndarray:
    """Where two lines cross, in the finished picture, which spans -1 to 1."""
    if first[0] == second[0]:
        raise AgogError("a stroke turns between two parallel lines")
    return SCALE * np.linalg.solve(NORMALS[[first[0], second[0]]], [first[1], second[1]])


def ends(line: Line) -> np.ndarray:
    """Two points of the line, beyond the square on either side."""
    normal = NORMALS[line[0]]
    along = np.outer([-REACH, REACH], [normal[1], -normal[0]])
    return SCALE * (normal * line[1] / normal.dot(normal) + along)


@dataclass(frozen=True)
class Stroke:
    """Goes from crossing to crossing of consecutive lines."""

    lines: tuple[Line, ...]
    width: int = 1

    def points(self) -> np.ndarray:
        return np.array([crossing(*pair) for pair in pairwise(self.lines)])

    def path(self) -> str:
        return _path(self.points())

    def scaffold(self) -> Iterator[str]:
        whole = [line for family in range(len(NORMALS)) for line in lines_of(family)]
        return (f'<path d="{_path(ends(line))}"/>' for line in [*whole, *self.lines])

    def write(self, writer: Writer) -> None:
        writer.gamma(len(self.lines) - 2)
        for family, offset in self.lines:
            steps, parts = float(offset).as_integer_ratio()
            if parts > 2**MAX_REFINEMENTS or abs(offset) > REACH:
                raise AgogError(f"{offset} is not the offset of a line of the grid")
            writer.fixed(family, 3)
            writer.gamma(parts.bit_length())
            writer.golomb(2 * abs(steps) - (steps < 0), 2 + parts.bit_length())

    @classmethod
    def read(cls, reader: Reader, width: int) -> "Stroke":
        lines = []
        for _ in range(reader.gamma() + 2):
            family, refinements = reader.fixed(3), reader.gamma() - 1
            folded = reader.golomb(3 + refinements)
            steps = -(folded + 1) // 2 if folded & 1 else folded // 2
            fine = refinements > MAX_REFINEMENTS
            if family >= len(NORMALS) or fine or abs(steps) > REACH << refinements:
                raise AgogError("it names a line that does not exist")
            lines.append((family, steps / 2**refinements))
        return cls(tuple(lines), width)


def _path(points: np.ndarray) -> str:
    return "M" + "L".join(f"{x:.5f} {y:.5f}" for x, y in points)


def _stroke(width: int, text: str, closed: bool = False) -> Stroke:
    families = {"/": RISING, "\\": FALLING, "+": GENTLE_RISE, "-": GENTLE_FALL}
    families |= {">": STEEP_RISE, "<": STEEP_FALL}
    lines = [(families[word[0]], float(word[2:])) for word in text.split()]
    return Stroke((*lines, *lines[: 2 if closed else width == SHADED]), width)


# The right half, to be mirrored. Each word is a family's sign, a colon, and the line's offset.
HALF_FACE = (
    _stroke(SHADED, r">:-0.9375 -:7.5 \:10 <:6 +:-7 <:3.5 >:4.5 \:6.75 -:5.5"),  # hair
    _stroke(2, r">:4.5 /:-7.75 +:-6.5 -:-6.5"),  # jaw
    _stroke(1, r"/:-7.75 <:1.5 -:-8"),  # neck
    _stroke(3, r">:0.75 +:2.25 \:6 >:3.5"),  # brow
    _stroke(2, r"/:-0.5 -:1.75 \:4.5 +:0.25", closed=True),  # eye
    _stroke(SHADED, r"-:1.75 >:2.75 +:0.375 <:2.125"),  # iris
    _stroke(1, r"+:0 <:0.5 \:-1.25 /:-3.5 +:-2.75 -:-2.75"),  # nose
    _stroke(SHADED, r">:0.375 /:-3.875 -:-3.5 \:-2.25 +:-4.25"),  # upper lip
    _stroke(1, r"+:-4.25 /:-5.75 +:-4.875 -:-4.875"),  # lower lip
)
