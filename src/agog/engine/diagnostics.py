"""Figures on an engine's health, and what they mean in plain words. The tests are ours."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from agog.checkpoint import Array, Either, Stateful
from agog.engine.hashing import StateHasher
from agog.spaces.components import Components
from agog.steps import Steps

RECENT = "recent_"  # begins the name of a fading average; other figures are one update's own
HORIZON = 16_384  # those averages fade over this many transitions
MIN_STEPS = 8_000  # nothing is diagnosed sooner
PATIENCE = 200_000  # steps without news or gain, before a task that pays is given up on
SAMPLE = 256  # transitions whose observations are looked at in an update
MAX_SEEN = 4096  # a world with more distinct observations never counts as seen through
ENDED = 1e-4  # a pay below this share of its peak has ended, so nothing is being chased
MIN_SURVEY = 1000  # transitions in a block that is searched for noise
SURVEY_EVERY = 131_072  # transitions between searches for noise, at most

# Finds which pooled components of a block are not noise.
Survey = Callable[[Steps, StateHasher], np.ndarray]


class Monitor(Stateful):
    """Sums up each block that an engine learns from.

    Attributes:
        kept: Which pooled components are not noise: the filter's finding, or else a survey's.
    """

    saved = ("recent", "totals", "shares", "returns", "seen", "kept")

    def __init__(self, hasher: StateHasher, survey: Survey) -> None:
        self.hasher, self.survey = hasher, survey
        self.recent: dict[str, float] = {}
        self.totals: dict[str, float] = {"steps": 0, "survey_at": MIN_STEPS / 4}
        self.shares = np.zeros(0)
        self.returns = np.zeros(0)
        self.seen = np.zeros(0, np.uint64)
        self.kept: np.ndarray | None = None

    def saved_forms(self) -> dict[str, Any]:
        kept = Either(None, Array(bool, len(self.hasher.kept)))
        shares = Either(Array(float, 0), Array(float, 251))
        totals = {str: float, "steps": float, "survey_at": float}
        return {"recent": {str: float}, "totals": totals, "shares": shares, "kept": kept}

    def update(
        self, steps: Steps, intrinsic: np.ndarray, bonus: np.ndarray, filtered: bool
    ) -> dict[str, float]:
        """Return the figures after a block. `filtered`: a filter keeps the hasher's mask."""
        cells = np.flatnonzero(steps.valid)
        self.totals["steps"] += len(cells)
        self._rate = min(1.0, len(cells) / min(self.totals["steps"], HORIZON))
        self._own: dict[str, float] = {}
        self._watch_bonus(steps, np.abs(bonus) / len(cells))
        self._follow("pay_size", np.abs(intrinsic).sum() / len(cells))
        self._watch_task(steps, cells)
        picked = np.divmod(cells[:: len(cells) // SAMPLE | 1], steps.valid.shape[1])
        self._watch_actions(steps.action[picked])
        if self.recent["bonus_size"] or self._own["bonus_size"]:
            if filtered:
                self.kept = self.hasher.kept.copy()
            elif self.totals["steps"] >= self.totals["survey_at"] and len(cells) >= MIN_SURVEY:
                self.kept = self.survey(steps, self.hasher)
                self.totals["survey_at"] = self.totals["steps"] + min(
                    self.totals["steps"], SURVEY_EVERY
                )
            self._watch_noise(steps, picked, intrinsic[picked])
            self._watch_novelty(steps, picked)
        totals = {key: self.totals[key] for key in _REPORTED if key in self.totals}
        recent = {RECENT + name: value for name, value in self.recent.items()}
        return {"transitions": self.totals["steps"], **self._own, **recent, **totals}

    def _follow(self, name: str, value: Any, rate: float | None = None) -> None:
        self._own[name] = float(value)
        old = self.recent.get(name, float(value))
        self.recent[name] = old + (rate or self._rate) * (float(value) - old)

    def _raise_to(self, name: str, value: Any) -> None:
        self.totals[name] = max(self.totals.get(name, 0), float(value))

    def _watch_bonus(self, steps: Steps, shares: np.ndarray) -> None:
        counted = shares
        if not self.totals.get("largest_reward") and steps.reward.any():
            # What was paid before the first reward may be in another unit than the task's.
            self.recent["bonus_size"] = 0.0
            counted = shares[steps.reward.any(1).argmax() :]
        self._follow("bonus_size", counted.sum())
        self._own["bonus_size"] = float(shares.sum())

    def _watch_task(self, steps: Steps, cells: np.ndarray) -> None:
        totals, rewards = self.totals, steps.reward.take(cells)
        self._follow("reward_size", np.abs(rewards).mean())
        self._raise_to("largest_reward", np.abs(rewards).max())
        # An end tells the agent something only where each step pays or costs.
        usual = totals.setdefault("first_reward", float(rewards[0]))
        telling = np.count_nonzero(rewards != usual) + (usual and steps.terminated.sum())
        totals["reward_events"] = totals.get("reward_events", 0) + int(telling)

        if len(self.returns) != steps.valid.shape[1]:
            self.returns = np.zeros(steps.valid.shape[1])
        running = self.returns * ~steps.first[0] + steps.reward.cumsum(0)
        self.returns = running[-1].copy()
        if ended := int(np.count_nonzero(steps.done)):
            envs = np.flatnonzero(steps.done.any(0))
            closed = running[-1 - steps.done[::-1, envs].argmax(0), envs]
            self.returns[envs] -= closed
            totals["episodes"] = totals.get("episodes", 0) + ended
            rate = min(1.0, ended / min(totals["episodes"], 100))
            self._follow("episode_return", closed.sum() / ended, rate)
            # The first episodes to end are the short ones, so wait for one from most envs.
            if totals["episodes"] >= max(10, len(self.returns)):
                totals.setdefault("early_return", self.recent["episode_return"])

    def _watch_actions(self, actions: Components) -> None:
        spreads: list[Any] = []  # each is this block's, and the recent one
        if actions.categories.shape[1]:
            # Whole actions are counted in hashed bins, which are exact for one small choice.
            codes = actions.categories @ np.arange(1, 74 * actions.categories.shape[1], 74)
            shares = np.bincount(codes % 251, minlength=251) / len(codes)
            old = self.shares if len(self.shares) else shares
            self.shares = old + self._rate * (shares - old)
            self.recent["top_action_share"] = float(self.shares.max())
            self._own["top_action_share"] = float(shares.max())
            spreads.append((1 - shares.max(), 1 - self.shares.max()))
        if actions.reals.shape[1]:
            self._follow("action_deviation", actions.reals.std(0).max())
            self._raise_to("widest_actions", self.recent["action_deviation"])
            deviations = self._own["action_deviation"], self.recent["action_deviation"]
            spreads.append(np.divide(deviations, self.totals["widest_actions"] or 1))
        widest = np.max(spreads or [(1.0, 1.0)], 0).tolist()
        self._own["action_spread"], self.recent["action_spread"] = widest

    def _watch_noise(self, steps: Steps, picked: tuple, intrinsic: np.ndarray) -> None:
        figures = dict.fromkeys(("noise_steps", "noise_pay", "noise_correlation"), 0.0)
        self._raise_to("largest_pay", np.abs(intrinsic).mean())
        paying = np.abs(intrinsic).mean() > ENDED * self.totals["largest_pay"]
        if self.kept is not None and not self.kept.all() and paying:
            before, after = steps.obs[picked].pooled(), steps.next_obs[picked].pooled()
            moves = (after.reals - before.reals) / (after.reals.std(0, dtype=float) + 1e-12)
            change = np.concatenate([before.categories != after.categories, moves**2], 1)
            noise = change[:, ~self.kept].sum(1)
            alone = (noise > 0) & ~change[:, self.kept].any(1)
            figures["noise_steps"] = alone.mean()
            figures["noise_pay"] = intrinsic[alone].sum() / np.abs(intrinsic).sum()
            if noise.std() * intrinsic.std() > 0:
                figures["noise_correlation"] = np.corrcoef(noise, intrinsic)[0, 1]
        for name, value in figures.items():
            self._follow(name, value, None if paying else 1)

    def _watch_novelty(self, steps: Steps, picked: tuple) -> None:
        known = len(self.seen)
        if known <= MAX_SEEN:
            keys = self.hasher.keys(steps.next_obs[picked][None])
            self.seen = np.union1d(self.seen, keys)
        if known != len(self.seen) or known > MAX_SEEN:
            self.totals["last_novelty"] = self.totals["steps"]


_REPORTED = ("largest_reward", "reward_events", "early_return", "last_novelty")


def diagnose(figures: Mapping[str, Any]) -> dict[str, str]:
    """Name what is wrong, each with its evidence and what to try. Empty if nothing is.

    `figures` are an engine's `diagnostics`, or a row of a run's metrics, which adds `success`.
    """
    if figures.get("transitions", 0) < MIN_STEPS:
        return {}
    # The tests read the fading averages, which release 0.1 logged under the plain names.
    recent = {k.removeprefix(RECENT): v for k, v in figures.items() if k.startswith(RECENT)}
    figures = {**figures, **recent}
    findings = {
        "chasing noise": _chasing_noise(figures),
        "bonus drowning the task's reward": _drowning(figures),
        "policy collapsed": not _thriving(figures) and _collapsed(figures),
        "no reward ever seen": _unrewarded(figures),
        "nothing left to learn": not _thriving(figures) and _exhausted(figures),
    }
    return {name: text for name, text in findings.items() if text}


def _thriving(figures: Mapping[str, Any]) -> bool:
    if (figures.get("success") or 0) >= 0.9:
        return True
    early = figures.get("early_return")
    if early is None:
        return False
    return figures["episode_return"] - early > max(abs(early) / 4, figures["largest_reward"] / 25)


def _chasing_noise(figures: Mapping[str, Any]) -> str | None:
    share, steps = figures.get("noise_pay", 0), figures.get("noise_steps", 0)
    if share >= max(0.4, 0.8 * steps) or share > max(0.2, steps):
        evidence = (
            f"{share:.0%} of recent pay went to steps in which only noise changed "
            f"({steps:.0%} of the steps)."
        )
    elif (correlation := figures.get("noise_correlation", 0)) >= 0.4:
        evidence = f"The pay follows how much the noise changes (correlation {correlation:.2f})."
    else:
        return None
    return (
        f"{evidence} Try --reward wonder or --set noise_filter=true, "
        "or leave the noisy parts out with --keys."
    )


def _drowning(figures: Mapping[str, Any]) -> str | None:
    bonus, reward, largest = (figures[k] for k in ("bonus_size", "reward_size", "largest_reward"))
    if not figures["reward_events"] or bonus < max(10 * reward, 0.1 * largest):
        return None
    return (
        f"The bonus is {bonus:.3g} a step in size, against {reward:.3g} for the task's reward, "
        f"whose largest value was {largest:.3g}. Try a smaller weight, such as "
        f"--set weight={max(reward, largest / 100):.1g}."
    )


def _collapsed(figures: Mapping[str, Any]) -> str | None:
    if figures["action_spread"] < 0.1:
        evidence = (
            f"One action makes up {figures['top_action_share']:.0%} of recent steps"
            if "top_action_share" in figures
            else f"The actions vary {figures['action_spread']:.1%} as much as they once did"
        )
    elif "action_deviation" not in figures and figures.get("entropy", 1) < 0.1:
        evidence = f"The policy's entropy is {figures['entropy']:.2g} nats"
    else:
        return None
    return (
        f"{evidence}, and the return has not risen. "
        "Try more entropy (--set entropy=0.1) or a lower learning rate."
    )


def _unrewarded(figures: Mapping[str, Any]) -> str | None:
    if figures["reward_events"]:
        return None
    return (
        f"The task's reward was the same at each of {figures['transitions']:,} steps, so there "
        "is no task to learn from yet. Try more steps, a longer time limit or an easier level, "
        "and check that the environment can pay at all."
    )


def _exhausted(figures: Mapping[str, Any]) -> str | None:
    steps, last = figures["transitions"], figures.get("last_novelty")
    # A small world is seen through long before a task that does pay has been learned.
    patience = PATIENCE if figures["reward_events"] else 2 * MIN_STEPS
    if last is None or steps - last < max(2 * last, patience):
        return None
    return (
        f"No new observation has been sampled since step {last:,} of {steps:,}, and the return "
        "has not risen. More steps are unlikely to help. Try a larger world, or check that the "
        "observation shows what matters."
    )
