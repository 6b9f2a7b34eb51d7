"""PowerPlay (2013): nothing is forgotten, and invented tasks beat random ones as practice."""

from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from agog.checkpoint import dumps
from agog.experiments import Outcome, Result, at_least, at_most, reported
from agog.powerplay import Classifier, Clock, Goals, PowerPlay, Programs
from agog.powerplay.charts import charts
from agog.powerplay.domain import OutOfTime, Parts
from agog.util.plots import Chart, Series

ACCEPTANCES = 30
LARGE, SMALL = 32, 16  # the mazes' sides. Practice is long enough to map most of a small one.
PRACTICE = 50_000  # steps of the environment
PATIENCES = (100, 300, 1000, 3000, 10_000)  # what the rival may spend on one random task
MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))


class Maze(gym.Env):
    """A random maze of cells, in which every cell can be reached from the first."""

    action_space = gym.spaces.Discrete(len(MOVES))

    def __init__(self, side: int, rng: np.random.Generator) -> None:
        self.observation_space = gym.spaces.Discrete(side**2)
        self.leads_to = np.arange(side**2).repeat(len(MOVES)).reshape(side**2, -1)
        parts = np.arange(side**2)
        for wall in rng.permutation(self.leads_to.size):
            cell, move = divmod(wall, len(MOVES))
            row, column = np.add(divmod(cell, side), MOVES[move])
            other = row * side + column
            if 0 <= row < side and 0 <= column < side and parts[cell] != parts[other]:
                self.leads_to[cell, move], self.leads_to[other, move ^ 2] = other, cell
                parts[parts == parts[other]] = parts[cell]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self.cell = 0
        return self.cell, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.cell = self.leads_to[self.cell, action]
        return self.cell, 0.0, False, False, {}


class Practice(Goals):
    """Refuses the held-out goals as tasks. A solver can only come to know them on the way."""

    def __init__(self, maze: Maze, held_out: np.ndarray) -> None:
        super().__init__(maze)
        self.held_out = {self.check(cell) for cell in held_out}

    def ideas(self, solver: Parts, tasks: Any) -> Any:
        ideas = super().ideas(solver, tasks)
        return (each for each in ideas if self._ends.get(each[1]) not in self.held_out)

    def pose(self, solver: Parts, idea: Any, clock: Clock) -> Any:
        task = super().pose(solver, idea, clock)
        return None if task in self.held_out else task

    def score(self, solver: Parts) -> float:
        return float(np.mean([self.attempt(solver, g, Clock()) is not None for g in self.held_out]))


class Watched(Classifier):
    """Counts the candidates, and how often the solver changed other than by an acceptance."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.seen: dict[int, set[bytes]] = {}

    def improve(self, solver: Parts, task: Any, idea: Any, tasks: Any, clock: Clock) -> Any:
        self.seen.setdefault(len(tasks), set()).add(dumps("solver", 1, dict(solver)))
        return super().improve(solver, task, idea, tasks, clock)


def run(seed: int = 0, full: bool = False) -> Outcome:
    watched, maze = Watched(seed), Maze(SMALL, np.random.default_rng(seed))
    domains = {"classifier": watched, "programs": Programs(), "goals": Goals(maze)}
    plays = {name: PowerPlay(domain).run(ACCEPTANCES) for name, domain in domains.items()}
    results: list[Result] = [
        at_least(f"{name}: acceptances confirmed by replay", play.replay(), ACCEPTANCES)
        for name, play in plays.items()
    ]
    altered = sum(len(solvers) - 1 for solvers in watched.seen.values())
    results.append(at_most("rejected candidates that altered the solver", altered, 0))

    names, bars = ["invented", *(f"random, {patience}" for patience in PATIENCES)], []
    for side in (LARGE, SMALL):
        mazes, label = range(40 if full else 10), f"{side} x {side}"
        scores = np.array([held_out_scores([seed, number], side) for number in mazes])
        invented, rival = scores[:, 0], scores[:, 1 + scores[:, 1:].mean(0).argmax()]
        gain, error = (invented - rival).mean(), (invented - rival).std(ddof=1) / len(mazes) ** 0.5
        name = f"{label}: the difference"
        results += [
            reported(f"{label}: held-out goals reached after invented tasks", invented.mean()),
            reported(f"{label}: after random tasks, at the best patience", rival.mean()),
            Result(name, gain, "> 0", gain > 0) if side == LARGE else reported(name, gain),
            reported(f"{label}: its standard error", error),
        ]
        bars.append(Series(label, names, scores.mean(0), scores.min(0), scores.max(0)))
    practice = Chart("Held-out goals", "practice, and patience", "share reached", bars, "bar")
    return Outcome(results, [practice, charts(plays["classifier"])[-1]])


def held_out_scores(seed: list[int], side: int, work: int = PRACTICE) -> list[float]:
    """The share of held-out goals reached after invented tasks, and then for each patience."""
    rng = np.random.default_rng(seed)
    maze = Maze(side, rng)
    held_out, allowed = np.split(1 + rng.permutation(side**2 - 1), [side**2 // 5])
    domain = Practice(maze, held_out)
    play = PowerPlay(domain)
    while play.advance(work - play.spent):
        pass
    scores = [domain.score(play.solver)]
    for patience in PATIENCES:
        play = PowerPlay(Goals(maze))
        while play.spent < work:
            with suppress(OutOfTime):
                goal = domain.check(rng.choice(allowed))
                play.try_pair(None, goal, min(patience, work - play.spent))
        scores.append(domain.score(play.solver))
    return scores
