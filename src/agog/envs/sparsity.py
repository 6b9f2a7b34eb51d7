"""Tells from an untrained policy's rewards whether a return above zero means a win (ours)."""

import numpy as np

from agog.envs.success import SuccessRule

FIRST_EPISODES = 16  # at least, and as many from each env
PROMPTNESS = -0.9  # the correlation with its episode's length of a prize for being quick
DENSE = 0.75  # the share of steps at which a dense reward changes


class SparsityTest:
    """Sets a rule's `sparse` and `costs`. A return is a mere score if any of these holds:

    - Most first episodes earn a reward before their last step, or a new one at most steps.
    - Their returns are all on one side of zero, and their last rewards are graded, other
      than as a prize that shrinks with time.
    - Every step costs, and an episode terminates with neither a prize nor a penalty.
    """

    def __init__(self, rule: SuccessRule, num_envs: int) -> None:
        self.rule, self.owed = rule, np.full(num_envs, -(-FIRST_EPISODES // num_envs))
        self.previous, self.changes = np.zeros(num_envs), np.zeros(num_envs, int)
        self.best = np.full(num_envs, -np.inf)
        self.played = np.zeros(num_envs, bool)  # an agent of a shared world may never appear
        self.shaped, self.prized = 0, rule.sparse is not None
        self.firsts: list[tuple[float, float, float]] = []  # return, length and last reward

    @property
    def needed(self) -> bool:
        rule = self.rule
        doubtful = rule.sparse is None or (rule.sparse and rule.costs and not self.prized)
        return bool(rule.reads_rewards and doubtful)

    def step(self, reward: np.ndarray, going: np.ndarray) -> None:
        """Take in the rewards of the envs that are `going`, whose episodes have more steps."""
        self.changes += going & (reward != self.previous) & (self.best > -np.inf)
        np.maximum(self.best, reward, out=self.best, where=going)
        self.previous = reward.copy()
        self.played |= going

    def end(
        self, ended: np.ndarray, reward: np.ndarray, terminated: np.ndarray, tally: np.ndarray
    ) -> None:
        """Take in the last step of the `ended` envs. `tally` is each env's (return, length)."""
        rule, (totals, lengths) = self.rule, tally
        shaped = (self.best > 0) | (self.changes > DENSE * lengths)
        costly = ended & (self.best > -np.inf) & (self.best < 0)
        rule.costs |= bool(costly.any())
        self.prized |= bool((ended & (reward > 0)).any())
        neutral = costly & terminated & (self.best <= reward) & (reward <= 0)

        self.played |= ended
        first = ended & (self.owed > 0)
        self.owed -= first
        self.shaped += int((first & shaped).sum())
        self.firsts += zip(totals[first], lengths[first], reward[first], strict=True)
        self.forget(ended)
        evidence = self.shaped + (shaped & ~ended & (self.owed > 0)).sum()
        begun = len(self.firsts) + np.count_nonzero(self.played & ~ended & (self.owed > 0))
        dense = rule.sparse is None and 2 * evidence > max(begun, FIRST_EPISODES // 4)
        if dense or (neutral.any() and not self.prized):
            rule.sparse = False
        elif rule.sparse is None and not self.owed[self.played].any():
            rule.sparse = not _graded(*np.transpose(self.firsts))

    def forget(self, envs: np.ndarray | slice) -> None:
        self.best[envs], self.changes[envs] = -np.inf, 0


def _graded(totals: np.ndarray, lengths: np.ndarray, lasts: np.ndarray) -> bool:
    if len(set(lasts)) <= 3 or totals.min() <= 0 <= totals.max():
        return False
    return not (totals.min() > 0 < lengths.std() and np.corrcoef(lengths, lasts)[0, 1] < PROMPTNESS)
