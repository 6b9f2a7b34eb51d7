"""A goal for a run, and a sequential test of whether a policy meets it (ours)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from agog.envs.success import Episode, Score

LOOKS = (100, 200, 400, 800)  # the counts of episodes at which a policy can pass
SURE = 3.0  # standard errors
CLEARLY = 1.5  # standard errors between two scores, for one to be the better


@dataclass(frozen=True)
class Goal:
    """A rate of success, or else a mean return."""

    success: float | None
    mean_return: float | None

    def lead(self, score: Score) -> float:
        """How far a score is above the goal, in deviations of one episode."""
        if self.success is None:
            assert self.mean_return is not None
            return _in_units(score.mean_return - self.mean_return, score.deviation)
        if score.success is None:
            return -math.inf
        return _in_units(score.success - self.success, (self.success * (1 - self.success)) ** 0.5)

    def passed(self, score: Score, episodes: Sequence[Episode]) -> bool:
        """The fewer the episodes, the larger the lead must be. At the last look any will do."""
        # An episode that was cut has no return.
        whole = self.success is not None or not any(episode.cut for episode in episodes)
        margin = SURE * (score.episodes**-0.5 - LOOKS[-1] ** -0.5)
        return whole and score.episodes >= LOOKS[0] and self.lead(score) >= margin


def compare(new: Score, old: Score) -> int:
    """1 if `new` is clearly the better, -1 if `old` is, or else 0. Success comes before return."""
    error = math.sqrt(1 / new.episodes + 1 / old.episodes)
    deviation = math.sqrt((new.deviation**2 + old.deviation**2) / 2)
    gaps = [_in_units(new.mean_return - old.mean_return, deviation)]
    if new.success is not None and old.success is not None:
        rate = (new.success + old.success) / 2
        gaps.insert(0, _in_units(new.success - old.success, math.sqrt(rate * (1 - rate))))
    return next((1 if gap > 0 else -1 for gap in gaps if abs(gap) > CLEARLY * error), 0)


def _in_units(gap: float, unit: float) -> float:
    """Without any spread, a tie is as sure as a lead."""
    return gap / unit if unit else math.copysign(math.inf, gap)
