"""The one rule of success, for training, evaluation, benchmarks and reports."""

import math
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from agog.checkpoint import Either, Stateful
from agog.errors import AgogError

# Stable-Baselines3 reads `is_success` as an episode ends; Meta-World and the mazes, `success` ever.
USUAL_FLAGS = {"is_success": "last", "success": "any"}
MOMENTS = {"last": "at the last step", "any": "at any step"}


class Episode(NamedTuple):
    """What a rule needs to know of an episode.

    Attributes:
        cut: It was given up on, since it did not end.
    """

    total: float
    length: int
    last_reward: float
    terminated: bool
    flagged: bool = False
    cut: bool = False


class Score(NamedTuple):
    """Some episodes in sum. `success` is None where no rule tells them apart."""

    episodes: int
    success: float | None
    mean_return: float
    deviation: float


class NoRule(AgogError):
    """Success was asked for, and nothing says what it is."""


class SuccessRule(Stateful):
    """Says which episodes succeed.

    Args:
        chosen: "info:KEY", with "@last" or "@any" if wanted; "terminated"; or a return to reach.
            By default the env's own flag decides, and without one the rewards do.
        threshold: The registered reward threshold, which is a bar for the mean return.

    Attributes:
        flags: The keys of `info` to look for, each with the moment at which it counts.
        flag: The one of them that the env has given, if any.
        sparse: Whether the task pays only for reaching a goal; None until episodes have shown it.
        costs: Whether its other steps cost something.
    """

    saved = ("flag", "sparse", "costs")

    def __init__(self, chosen: str | float | None = None, threshold: float | None = None) -> None:
        self.chosen, self.threshold = None if chosen is None else str(chosen), threshold
        self.flags = dict(USUAL_FLAGS) if chosen is None else {}
        self.bar: float | None = None
        if self.chosen is not None and self.chosen.startswith("info:"):
            self.flags = _as_flag(self.chosen.removeprefix("info:"))
        elif self.chosen not in (None, "terminated"):
            self.bar = _as_return(str(chosen))
        self.flag, self.costs = "", False
        self.sparse: bool | None = None

    def saved_forms(self) -> dict[str, Any]:
        return {"flag": frozenset({"", *self.flags}), "sparse": Either(None, bool)}

    @property
    def reads_rewards(self) -> bool:
        """Whether success must be told from the rewards, for want of a flag or a choice."""
        return self.chosen is None and not self.flag

    @property
    def settled(self) -> bool:
        return not self.reads_rewards or self.sparse is not None or self.threshold is not None

    @property
    def name(self) -> str | None:
        """The rule in words; None if there is none."""
        if self.flag:
            return f"info[{self.flag!r}] {MOMENTS[self.flags[self.flag]]}"
        if self.bar is not None:
            return f"return >= {self.bar:g}"
        if self.chosen is not None:
            return None if self.flags else self.chosen
        if self.threshold is not None:
            return f"mean return >= {self.threshold:g}"
        if self.sparse is False:
            return None
        return "ends on a reward" if self.costs else "return > 0"

    def raised(self, info: Mapping[str, Any]) -> np.ndarray | None:
        """Where this step's `info` raises the flag; None if no env gave it."""
        for key in [self.flag] if self.flag else self.flags:
            if key in info:
                values = [_truth(value) for value in info[key]]
                if any(value is not None for value in values):
                    self.flag = key
                    return np.array(values, bool)
                if self.chosen is not None and (odd := [v for v in info[key] if v is not None]):
                    raise NoRule(f"info[{key!r}] should be true or false, not {odd[0]!r:.60}")
        return None

    def wins(self, episodes: Sequence[Episode]) -> np.ndarray | None:
        """Which of these episodes succeed; None if there is no rule."""
        if self.name is None:
            return None
        total, _, last, terminated, flagged, cut = np.array(episodes, float).reshape(-1, 6).T
        if self.flag or self.chosen is not None:
            told = flagged if self.flag else terminated
            return (told > 0 if self.bar is None else total >= self.bar) & (cut == 0)
        rewarded = ((total > 0) | (last > 0)) & (cut == 0)
        if self.threshold is None:
            return rewarded
        needs_reward = self.sparse is not False and self.threshold > 0
        return _most_that_reach(self.threshold, total, rewarded if needs_reward else cut == 0)

    def score(self, episodes: Sequence[Episode]) -> Score:
        totals, wins = np.array([episode.total for episode in episodes]), self.wins(episodes)
        success = None if wins is None else float(wins.mean())
        return Score(len(totals), success, float(totals.mean()), float(totals.std()))

    def check(self, keys: Sequence[str] | None = None) -> None:
        """Raise if there is no rule. Given the `keys` of `info`, raise only for a likely slip."""
        if self.name is not None:
            return
        if self.chosen is None:
            raise NoRule(
                "no rule tells this task's episodes apart: it has no success flag or reward "
                "threshold, and its return is a score, not a win or a loss. Give --success "
                "terminated, info:KEY or a return, or train with --until-return"
            )
        (key,) = self.flags
        near = get_close_matches(key, keys or ())
        if near or keys is None:
            hint = f". Did you mean: {', '.join(near)}?" if near else ""
            raise NoRule(f"the environment's info has never held {key!r}{hint}")


def _most_that_reach(threshold: float, totals: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """The largest set of episodes whose mean return reaches the threshold (ours)."""
    order = np.flatnonzero(eligible)[np.argsort(-totals[eligible], kind="stable")]
    wins = np.zeros(len(totals), bool)
    wins[order] = np.cumsum(totals[order] - threshold) >= 0
    return wins


def _truth(value: Any) -> bool | None:
    """A flag or a count. A share of the way is no success, and anything else is no flag."""
    try:
        return None if isinstance(value, str | None) else bool(np.asarray(value).item() >= 1)
    except (TypeError, ValueError, RuntimeError):
        return None


def _as_flag(text: str) -> dict[str, str]:
    key, at, moment = text.partition("@")
    if not key or (at and moment not in MOMENTS):
        raise AgogError(f"a flag is written info:KEY, info:KEY@last or info:KEY@any, not {text!r}")
    return {key: moment or USUAL_FLAGS.get(key, "any")}


def _as_return(rule: str) -> float:
    try:
        if math.isfinite(float(rule)):
            return float(rule)
    except ValueError:
        pass
    raise AgogError(f"success must be info:KEY, 'terminated' or a return to reach, not {rule!r}")
