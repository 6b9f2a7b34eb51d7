"""What a learner has done, for people: its experiments as programs, and its charts."""

from collections import defaultdict
from typing import Any

import numpy as np

from agog.betting import layout as op
from agog.betting.field import SIDE, STRIDE, in_wall
from agog.betting.layout import KEPT_MOVES, MODULUS
from agog.betting.learner import Learner
from agog.util.plots import Chart, Series

SENSES = ("x", "y", "heading", "wall_ahead", "wall_right", "wall_behind", "wall_left")
STATEMENTS = {
    op.ADD: "{x} + {y}",
    op.SUB: "{x} - {y}",
    op.MUL: "{x} * {y}",
    op.DIV: "{x} // {y}",
    op.MOV: "{x}",
    op.INIT: "{column}",
    op.GET_LEFT: f"{MODULUS} * LEFT[{{column}}, {{value}}]",
    op.GET_RIGHT: f"{MODULUS} * RIGHT[{{column}}, {{value}}]",
}


def summary(learner: Learner) -> dict[str, Any]:
    figures: dict[str, Any] = {
        "steps": int(learner["time"]),
        "task_reward": float(learner["external"]),
    }
    if learner.world is None:
        figures |= dict(zip(("goal1", "goal2"), learner["goals"].tolist(), strict=True))
    else:
        figures |= {"env_steps": learner.world.steps, "episodes": learner.world.episodes}
    return figures | {name: int(learner[name]) for name in ("bets", "lead", "lead_changes")}


def experiments(learner: Learner, count: int = 5) -> list[dict[str, Any]]:
    """The questions most often bet on of late, each with the statements that set it up."""
    by_question = defaultdict(list)
    for index, cells in enumerate(learner.bets["cells"][: learner["bets"]].tolist()):
        by_question[tuple(cells)].append(index)
    found = []
    for cells, rows in sorted(by_question.items(), key=lambda item: -len(item[1]))[:count]:
        bets = learner.bets[rows]
        setups, uses = np.unique(bets["writers"], axis=0, return_counts=True)
        names = [_cell_name(cell, learner) for cell in cells]
        lines = [
            f"{name} = {_statement(learner, *writer)}"
            for name, writer in zip(names, setups[uses.argmax()].tolist(), strict=True)
            if writer[0] in STATEMENTS
        ]
        found.append(
            {
                "program": [*dict.fromkeys(lines), f"bet {names[0]} == {names[1]}"],
                "bets": len(rows),
                "true": float(bets["equal"].mean()),
                "left_won": int(bets["left_gain"].sum(dtype=int)),
            }
        )
    return found


def charts(learner: Learner) -> list[Chart]:
    now = [learner["time"], learner["external"], learner["lead"]]
    time, reward, lead = np.array([*learner.samples, now], float).T
    panels = [
        Chart("External reward", "time steps", "total", [Series("", time, reward)]),
        Chart("The lead", "time steps", "LEFT's winnings", [Series("", time, lead)]),
    ]
    return panels if learner.world else [trajectory(learner), *panels]


def trajectory(learner: Learner) -> Chart:
    """The latest strides, over a map of all visits. North is up."""
    side = int(SIDE)
    visits = np.log1p(learner["visits"])
    shade = np.kron(0.5 * visits / max(visits.max(), 1), np.ones((2, 2)))
    if learner["room"]:
        centres = (np.arange(len(shade)) + 0.5) * side / len(shade)
        shade[np.array([[in_wall(x, y) for x in centres] for y in centres])] = 1
    shade = np.kron(shade[::-1], np.ones((side // len(shade),) * 2))
    shade[-1, 0] = 1  # fixes the scale of greys
    moves = learner["moves"]
    trail = learner["trail"][np.arange(max(0, moves - KEPT_MOVES), moves) % KEPT_MOVES]
    resets = np.flatnonzero(np.abs(np.diff(trail, axis=0)).sum(1) > 2 * STRIDE) + 1
    x, y = np.insert(trail, resets, np.nan, axis=0).T
    series = [Series("", x, side - y)]
    return Chart("Visits, and the latest strides", "east", "south", series, background=shade)


def _cell_name(cell: int, learner: Learner) -> str:
    senses = [f"sense{index}" for index in range(len(SENSES))] if learner.world else SENSES
    inputs = (*senses, "last_bet", "reward")
    return inputs[cell] if cell < len(inputs) else f"S[{cell}]"


def _statement(learner: Learner, instruction: int, x: int, y: int) -> str:
    cells = {"x": _cell_name(x, learner), "y": _cell_name(y, learner)}
    return STATEMENTS[instruction].format(column=x, value=y, **cells)
