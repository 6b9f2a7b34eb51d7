"""Follows one outline with a chain of legal arcs, by a beam search. The method is ours."""

import math
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from agog.art import circles
from agog.art.arcs import Chain, Link, write_link
from agog.art.bits import Writer
from agog.art.circles import ANGLE, CHANGES, MAX_LEVEL, NEXT_ANGLE, NEXT_I, NEXT_J
from agog.util.pcg import kernel

BEAM = 12  # chains kept for each point of the outline
# In units of the tolerance:
SPACING = 1.5
MAX_STRAY = 6.0
LOOKAHEAD = 6  # points
MAX_STEPS = 128

# A chain so far, about to follow a circle from an angle. The last three say how it got there.
STATE = np.dtype(
    [
        ("cost", "f8"),
        ("angle", "f8"),
        ("circle", "i8", 3),
        *((name, "i8") for name in ("direction", "before", "change", "skip")),
    ]
)


def trace(outline: np.ndarray, tolerance: float) -> Chain | None:
    """Return a chain that about minimises its bits plus its error's area over tolerance squared.

    Returns None if no chain stays close enough to the closed `outline`, [points, 2].
    """
    spacing = SPACING * tolerance
    lengths = np.concatenate([[0], np.hypot(*np.diff(outline, axis=0).T).cumsum()])
    marks = np.arange(0, lengths[-1], spacing)
    points = np.column_stack([np.interp(marks, lengths, axis) for axis in outline.T])
    if len(points) < 2 * LOOKAHEAD:
        return None
    # A chain starts at a lattice point, so the outline starts where it comes nearest to one.
    level = int(np.clip(round(-math.log2(8 * tolerance)), 0, MAX_LEVEL))
    basis = np.array([circles.centre(level, 1, 0), circles.centre(level, 0, 1)])
    nearest = np.rint(points @ np.linalg.inv(basis)).astype(int)
    first = np.hypot(*(nearest @ basis - points).T).argmin()
    points = points[(first + np.arange(len(points) + 1)) % len(points)]
    tangents = np.gradient(points, axis=0)
    tangents /= np.maximum(np.hypot(*tangents.T), 1e-12)[:, None]

    beams = np.zeros((len(points), BEAM), STATE)
    beams["cost"] = np.inf
    neighbours = (1, 0), (0, 1), (-1, 1), (-1, 0), (0, -1), (1, -1)
    for slot, (sixth, direction) in enumerate(product(range(6), (1, -1))):
        circle = level, *(nearest[first] - neighbours[sixth])
        beams[0, slot] = 0, sixth * math.tau / 6, circle, direction, -1, 0, sixth
    outline = np.column_stack([points, tangents])
    _search(outline, tolerance, beams, *circles.crossings(), _link_bits(), np.zeros((MAX_STEPS, 2)))

    states, links = beams.ravel(), []
    state = beams[-1, beams["cost"][-1].argmin()]
    if state["cost"] == np.inf:
        return None
    while state["before"] >= 0:
        before = states[state["before"]]
        links.append(Link(int(before["direction"] < 0), int(state["change"]), int(state["skip"])))
        state = before
    return Chain(tuple(state["circle"].tolist()), int(state["skip"]), tuple(links[::-1]))


@cache
def _link_bits() -> np.ndarray:
    bits = np.zeros((len(CHANGES), 2, circles.crossings()[1].max()))
    for link in np.ndindex(bits.shape):
        write_link(writer := Writer(), *link)
        bits[link] = len(writer)
    return bits


@kernel
def _walk(outline: Any, tolerance: float, state: Any, place: int, walked: Any) -> tuple[int, float]:
    """Go along a state's circle while it keeps near the outline.

    Fills `walked` with the error and the place after each step. Returns the steps and their angle.
    """
    level, spacing = state.circle[0], SPACING * tolerance
    radius, (cx, cy) = 0.5**level, circles.centre(level, state.circle[1], state.circle[2])
    step = min(spacing / radius, 0.3)
    cos, sin = math.cos(step), state.direction * math.sin(step)
    dx, dy, error = radius * math.cos(state.angle), radius * math.sin(state.angle), 0.0
    walked[0, 0], walked[0, 1] = 0.0, place
    for steps in range(1, MAX_STEPS):
        dx, dy = dx * cos - dy * sin, dx * sin + dy * cos
        x, y, nearest, least = cx + dx, cy + dy, place, np.inf
        for ahead in range(place, min(place + LOOKAHEAD, len(outline))):
            gap = (outline[ahead, 0] - x) ** 2 + (outline[ahead, 1] - y) ** 2
            if gap < least:
                nearest, least = ahead, gap
        if least > (MAX_STRAY * tolerance) ** 2:
            return steps - 1, step
        x, y = x - outline[nearest, 0], y - outline[nearest, 1]
        aside = abs(x * outline[nearest, 3] - y * outline[nearest, 2])
        aside = max(aside, math.sqrt(least) - spacing / 2)
        error += aside * max(step * radius, (nearest - place) * spacing)
        error += max(0, nearest - place - 2) ** 2 * spacing**2 / 4  # a corner that was cut off
        place = nearest
        walked[steps, 0], walked[steps, 1] = error / tolerance**2, place
    return MAX_STEPS - 1, step


@kernel
def _slot(beam: Any, cost: float, level: int, i: int, j: int, angle: float, direction: int) -> int:
    """The place that a new state takes in a beam: its equal's, or the worst. -1 if it is worse."""
    worst = 0
    for slot in range(BEAM):
        rival = beam[slot]
        same = rival.circle[0] == level and rival.circle[1] == i and rival.circle[2] == j
        if same and rival.direction == direction and abs(rival.angle - angle) < 1e-6:
            worst = slot
            break
        if rival.cost > beam[worst].cost:
            worst = slot
    return worst if cost < beam[worst].cost else -1


@kernel
def _search(
    outline: Any, tolerance: float, beams: Any, table: Any, counts: Any, link_bits: Any, walked: Any
) -> None:
    for index in range((len(outline) - 1) * BEAM):
        place = index // BEAM
        state = beams[place, index % BEAM]
        level, i, j = state.circle[0], state.circle[1], state.circle[2]
        if state.cost == np.inf or not circles.is_legal(level, i, j):
            continue
        earlier = beams[state.before // BEAM, state.before % BEAM].direction if place else 1
        reverses = int(state.direction != earlier)
        steps, step = _walk(outline, tolerance, state, place, walked)
        for change in range(len(CHANGES)):
            rows, count = table[change, i % 4, j % 4], counts[change, i % 4, j % 4]
            first = circles.first_ahead(rows, count, state.angle, state.direction)
            next_level = level + CHANGES[change]
            for skip in range(count if 0 <= next_level <= MAX_LEVEL else 0):
                row = rows[(first + state.direction * skip) % count]
                along = circles.sweep(state.angle, row[ANGLE], state.direction) / step
                if along >= steps:
                    break
                whole, reached = int(along), int(walked[int(along + 0.5), 1])
                if reached == place:
                    continue
                error = walked[whole, 0] + (along - whole) * (
                    walked[whole + 1, 0] - walked[whole, 0]
                )
                cost = state.cost + error + link_bits[change, reverses, skip]
                next_i = circles.scaled(i, CHANGES[change]) + int(row[NEXT_I])
                next_j = circles.scaled(j, CHANGES[change]) + int(row[NEXT_J])
                angle = row[NEXT_ANGLE]
                heading = outline[reached, 3] * math.cos(angle) - outline[reached, 2] * math.sin(
                    angle
                )
                direction = 1 if heading > 0 else -1
                # A circle that leaves the outline at a wide angle will cost more soon.
                cost += 1 - abs(heading)
                slot = _slot(beams[reached], cost, next_level, next_i, next_j, angle, direction)
                if slot >= 0:
                    new = beams[reached, slot]
                    new.circle[0], new.circle[1], new.circle[2] = next_level, next_i, next_j
                    new.cost, new.angle, new.direction = cost, angle, direction
                    new.before, new.change, new.skip = index, change, skip
