"""Asks whether an episode's memory predicts any better than the slow model does (ours)."""

from typing import NamedTuple

import numpy as np

from agog.checkpoint import Stateful
from agog.rewards.wonder.lifelong_counts import Hashes
from agog.steps import Steps
from agog.util.stats import ramp

HORIZON = 4096  # repeats, beyond which old evidence fades
PRIOR = 8  # repeats in memory's favour
USELESS, USEFUL = 0.15, 0.35  # of the lead that memory could have


class Retries(NamedTuple):
    """The pairs of steps in a block that take one action from one observation.

    `earlier` and `later` index a flattened [time, env]. `within` says that both are of one episode,
    and `alike` that their outcomes are the same.
    """

    earlier: np.ndarray
    later: np.ndarray
    within: np.ndarray
    alike: np.ndarray


def retries_in(steps: Steps, hashes: Hashes) -> Retries:
    env, time = np.nonzero(steps.valid.T)  # so that a stable sort keeps each episode's together
    envs = steps.valid.shape[1]
    places, tries, outcomes = time * envs + env, hashes[1].ravel(), hashes[2].ravel()
    places = places[np.argsort(tries[places], kind="stable")]
    again = tries[places[1:]] == tries[places[:-1]]
    earlier, later = places[:-1][again], places[1:][again]
    episodes = (steps.first.cumsum(0) * envs + np.arange(envs)).ravel()
    return Retries(
        earlier, later, episodes[earlier] == episodes[later], outcomes[earlier] == outcomes[later]
    )


class RetryStats(Stateful):
    """Scores both where an episode tries an action again from the same observation.

    In a new level, the last outcome is the better guess. Where outcomes are only random it is not,
    however often the slow model misses.
    """

    saved = ("count", "memory_hits", "slow_hits")

    def __init__(self) -> None:
        self.count = self.memory_hits = self.slow_hits = 0.0

    @property
    def worth(self) -> float:
        """From 0, if memory has no lead, to 1."""
        lead = self.memory_hits - self.slow_hits
        share = (lead + PRIOR) / (min(self.memory_hits, self.count - self.slow_hits) + PRIOR)
        return ramp(share, USELESS, USEFUL)

    def learn(self, retries: Retries, probability: np.ndarray) -> None:
        """Take in a block, with the slow model's `probability` of each outcome."""
        later = retries.later[retries.within]
        kept = 0.5 ** (len(later) / HORIZON)
        self.count = kept * self.count + len(later)
        self.memory_hits = kept * self.memory_hits + int(retries.alike[retries.within].sum())
        self.slow_hits = kept * self.slow_hits + float(probability.flat[later].sum())
