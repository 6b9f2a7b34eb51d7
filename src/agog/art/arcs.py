"""The marks of the circle scheme. A mark's width is 1 to 3, or 0 to shade what it encloses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agog.art import circles
from agog.art.bits import Reader, Writer
from agog.art.circles import CHANGES, Circle, centre, number_of, numbered, sweep
from agog.errors import AgogError

SHADED = 0
# A prefix code for a link's (change of size, reversal of direction). Most links have neither.
MANNERS = {
    (0, 0): "0",
    (0, 1): "100",
    (1, 0): "1010",
    (2, 0): "1011",
    (1, 1): "11000",
    (2, 1): "11001",
    (3, 0): "1101",
    (4, 0): "1110",
    (3, 1): "11110",
    (4, 1): "11111",
}
_MANNER_OF = {code: manner for manner, code in MANNERS.items()}


class Piece(NamedTuple):
    """Part of a circle. `turn` is below 0 for a clockwise piece."""

    circle: Circle
    start: float
    turn: float

    def at(self, shares: np.ndarray) -> np.ndarray:
        angles = self.start + self.turn * shares
        rim = np.column_stack([np.cos(angles), np.sin(angles)])
        return centre(*self.circle) + rim / 2 ** self.circle[0]


class Curved:
    """What follows from a mark's pieces."""

    def pieces(self) -> Iterator[Piece]:
        raise NotImplementedError

    def points(self) -> np.ndarray:
        counts = ((p, 3 + int(abs(p.turn) * 24 / 1.4 ** p.circle[0])) for p in self.pieces())
        return np.concatenate([piece.at(np.linspace(0, 1, count)) for piece, count in counts])

    def path(self) -> str:
        commands: list[str] = []
        for piece in self.pieces():
            # One SVG arc cannot make a full turn, and is ill defined near half of one.
            parts = math.ceil(abs(piece.turn) / 2.5)
            (x, y), *ends = piece.at(np.linspace(0, 1, parts + 1))
            radius, anticlockwise = 0.5 ** piece.circle[0], int(piece.turn > 0)
            commands += [] if commands else [f"M{x:.5f} {y:.5f}"]
            commands += [f"A{radius} {radius} 0 0 {anticlockwise} {x:.5f} {y:.5f}" for x, y in ends]
        return "".join(commands)

    def scaffold(self) -> Iterator[str]:
        """The construction lines: the largest circles, and those that the mark lies on."""
        large = [(k, i, j) for k in range(3) for i, j in circles.circles_of(k).tolist()]
        for circle in [*large, *(piece.circle for piece in self.pieces())]:
            x, y = centre(*circle)
            yield f'<circle cx="{x:.5f}" cy="{y:.5f}" r="{0.5 ** circle[0]}"/>'


@dataclass(frozen=True)
class Arc(Curved):
    """The paper's mark: clockwise on a circle, between points where two others meet it.

    `sides` chooses one of the two meeting points, at each end.
    """

    circle: Circle
    start: Circle
    end: Circle
    sides: tuple[int, int] = (0, 0)
    width: int = 1

    def pieces(self) -> Iterator[Piece]:
        meetings = [circles.meeting_angles(self.circle, other) for other in (self.start, self.end)]
        if not all(meetings):
            raise AgogError("an arc ends on a circle that does not meet its own")
        start, end = (angles[-side] for angles, side in zip(meetings, self.sides, strict=True))
        yield Piece(self.circle, start, -sweep(start, end, -1))

    def write(self, writer: Writer) -> None:
        for circle in (self.circle, self.start, self.end):
            writer.gamma(number_of(circle))
        for side in self.sides:
            writer.fixed(side, 1)

    @classmethod
    def read(cls, reader: Reader, width: int) -> "Arc":
        circle, start, end = (numbered(reader.gamma()) for _ in range(3))
        return cls(circle, start, end, (reader.fixed(1), reader.fixed(1)), width)


class Link(NamedTuple):
    """An arc of a chain: it passes `skip` crossings with circles of one size, and ends at the next.

    `change` is an index into CHANGES, which gives that size. The next arc lies on that circle.
    """

    clockwise: int
    change: int
    skip: int


@dataclass(frozen=True)
class Chain(Curved):
    """Arcs end to end, each coded relative to the one before, in about 6 bits. This code is ours.

    It starts at one of the six points, `sixth`, where its first circle meets its equal neighbours.
    """

    circle: Circle
    sixth: int
    links: tuple[Link, ...]
    width: int = SHADED

    def pieces(self) -> Iterator[Piece]:
        table, counts = circles.crossings()
        (level, i, j), angle = self.circle, self.sixth * math.tau / 6
        for clockwise, change, skip in self.links:
            rows, count = table[change, i % 4, j % 4], int(counts[change, i % 4, j % 4])
            if skip >= count or not circles.is_legal(level, i, j):
                raise AgogError("a chain of arcs leaves the legal circles")
            direction, step = 1 - 2 * clockwise, CHANGES[change]
            place = circles.first_ahead(rows, count, angle, direction) + direction * skip
            end, di, dj, next_angle = rows[place % count].tolist()
            yield Piece((level, i, j), angle, direction * sweep(angle, end, direction))
            i, j = circles.scaled(i, step) + int(di), circles.scaled(j, step) + int(dj)
            level, angle = level + step, next_angle

    def write(self, writer: Writer) -> None:
        writer.gamma(number_of(self.circle))
        writer.fixed(self.sixth, 3)
        writer.gamma(len(self.links))
        clockwise = 0
        for link in self.links:
            write_link(writer, link.change, link.clockwise ^ clockwise, link.skip)
            clockwise = link.clockwise

    @classmethod
    def read(cls, reader: Reader, width: int) -> "Chain":
        circle, sixth, links = numbered(reader.gamma()), reader.fixed(3), []
        clockwise = 0
        for _ in range(reader.gamma()):
            code = ""
            while code not in _MANNER_OF:
                code += str(reader.fixed(1))
            change, reverses = _MANNER_OF[code]
            clockwise ^= reverses
            links.append(Link(clockwise, change, reader.golomb(_order(change))))
        return cls(circle, sixth, tuple(links), width)


def write_link(writer: Writer, change: int, reverses: int, skip: int) -> None:
    code = MANNERS[change, reverses]
    writer.fixed(int(code, 2), len(code))
    writer.golomb(skip, _order(change))


def _order(change: int) -> int:
    """Smaller circles cross more often, so more of their crossings are passed."""
    return 2 + CHANGES[change]
