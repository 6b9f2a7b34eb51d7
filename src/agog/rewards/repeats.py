"""Asks whether an episode's memory predicts any better than the slow model does (ours)."""

import numpy as np

from agog.checkpoint import Stateful
from agog.rewards.lifelong_counts import Hashes
from agog.steps import Steps

HORIZON = 4096  # repeats, beyond which old evidence fades
PRIOR = 8  # repeats in memory's favour
USELESS, USEFUL = 0.15, 0.35  # of the lead that memory could have


class Repeats(Stateful):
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
        return min(max((share - USELESS) / (USEFUL - USELESS), 0), 1)

    def learn(self, steps: Steps, hashes: Hashes, probability: np.ndarray) -> None:
        """Take in a block, with the slow model's `probability` of each outcome."""
        valid, envs = steps.valid, steps.valid.shape[1]
        episodes = (steps.first.cumsum(0) * envs + np.arange(envs)).astype(np.uint64)
        tries = (hashes[1] + episodes)[valid]
        order = np.argsort(tries, kind="stable")
        again = tries[order[1:]] == tries[order[:-1]]
        earlier, later, outcomes = order[:-1][again], order[1:][again], hashes[2][valid]
        kept = 0.5 ** (len(later) / HORIZON)
        self.count = kept * self.count + len(later)
        self.memory_hits = kept * self.memory_hits + int(
            np.sum(outcomes[earlier] == outcomes[later])
        )
        self.slow_hits = kept * self.slow_hits + float(probability[valid][later].sum())
