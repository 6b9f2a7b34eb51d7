"""Keeps score of finished episodes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from agog.checkpoint import Stateful
from agog.errors import AgogError
from agog.transitions import Transitions

WINDOW = 100


class Episode(NamedTuple):
    env: int
    total: float
    success: bool


class Scoreboard(Stateful):
    """Adds up returns, and judges each episode as it ends.

    Args:
        num_envs: The number of envs.
        rule: "terminated", or a return to reach. By default an episode's last `info["is_success"]`
            decides; without it, the return must reach `threshold`, or else be above zero.
        threshold: The environment's registered reward threshold.

    Attributes:
        news: Set this to a list, to be told in it of every episode.
    """

    saved = ("returns", "successes", "episodes", "rule")

    def __init__(self, num_envs: int, rule: str | None, threshold: float | None) -> None:
        self.reads_info = rule is None
        self.on_termination = rule == "terminated"
        self.threshold = threshold if rule in (None, "terminated") else _as_return(str(rule))
        by_return = "return > 0" if self.threshold is None else f"return >= {self.threshold:g}"
        self.rule = "terminated" if self.on_termination else by_return
        self.running = np.zeros(num_envs)
        self.returns: list[float] = []
        self.successes: list[bool] = []
        self.episodes = 0
        self.news: list[Episode] | None = None

    def saved_forms(self) -> dict[str, Any]:
        return {"returns": [float], "successes": [bool]}

    def add(self, row: Transitions, info: Mapping[str, Any]) -> list[Episode]:
        """Count one recorded row of a next-step environment. Returns the episodes that it ended."""
        self.running += row.reward[0]
        ended = []
        for env in np.flatnonzero(row.terminated[0] | row.truncated[0]):
            total, self.running[env] = float(self.running[env]), 0
            if self.reads_info and "is_success" in info and info["is_success"][env] is not None:
                success, self.rule = info["is_success"][env], "is_success"
            elif self.on_termination:
                success = row.terminated[0, env]
            else:
                success = total > 0 if self.threshold is None else total >= self.threshold
            ended.append(Episode(int(env), total, bool(success)))
        if ended:
            self.count(ended)
        return ended

    def count(self, ended: Sequence[Episode]) -> None:
        """Take in episodes that are already judged."""
        self.episodes += len(ended)
        self.returns = (self.returns + [episode.total for episode in ended])[-WINDOW:]
        self.successes = (self.successes + [episode.success for episode in ended])[-WINDOW:]
        if self.news is not None:
            self.news += ended

    def reached(self, success: float) -> bool:
        """Whether a full window of episodes has this rate of success."""
        return len(self.successes) == WINDOW and sum(self.successes) / WINDOW >= success

    def recent(self) -> dict[str, float | None]:
        """Success and return over the last 100 episodes; None before the first."""
        count = len(self.returns)
        return {
            "success": sum(self.successes) / count if count else None,
            "return": sum(self.returns) / count if count else None,
        }


def _as_return(rule: str) -> float:
    try:
        if math.isfinite(float(rule)):
            return float(rule)
    except ValueError:
        pass
    raise AgogError(f"success must be 'terminated' or a return to reach, not {rule!r}")
