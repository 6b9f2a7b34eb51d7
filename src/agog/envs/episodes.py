"""Follows episodes, and lists them so that a rate of success is not biased."""

from collections.abc import Iterable, Mapping
from heapq import heappop, heappush
from typing import Any

import numpy as np

from agog.envs.sparsity import SparsityTest
from agog.envs.success import Episode, Score, SuccessRule

WINDOW = 100  # episodes


class StartOrder:
    """Holds each episode back until all that began no later have ended.

    Short episodes end first, and they are often the wins. The order of starting owes nothing to
    the outcome.
    """

    def __init__(self) -> None:
        self.waiting: list[tuple[int, int, Episode]] = []

    def add(self, start: int, env: int, episode: Episode) -> None:
        heappush(self.waiting, (start, env, episode))

    def release(self, oldest_start: float) -> list[Episode]:
        """Return those that began before the oldest episode that is still running."""
        released = []
        while self.waiting and self.waiting[0][0] < oldest_start:
            released.append(heappop(self.waiting)[2])
        return released


class EpisodeTracker:
    """Adds up the episodes of a vector environment. Its owner empties the two lists.

    Attributes:
        ended: Episodes in the order of ending, which is biased.
        settled: The same in the order of starting, as far as there is no gap.
        lengths: The steps of each env's running episode.
        info_keys: What `info` held as the latest episode ended, while a flag is being looked for.
    """

    def __init__(self, rule: SuccessRule, num_envs: int) -> None:
        self.rule, self.sparsity = rule, SparsityTest(rule, num_envs)
        self.tally = np.zeros((2, num_envs))
        self.totals, self.lengths = self.tally
        self.starts, self.flagged = np.zeros(num_envs), np.zeros(num_envs, bool)
        self.ended: list[Episode] = []
        self.settled: list[Episode] = []
        self.info_keys: list[str] = []
        self.restart()

    def restart(self) -> None:
        """Every env was reset. Episodes that began after one that was cut off are not settled."""
        self.order, self.rows, self.played_at = StartOrder(), 0, 0
        self.tally[:], self.starts[:], self.flagged[:] = 0, 0, False
        self.sparsity.forget(slice(None))

    def add(
        self,
        reward: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        valid: np.ndarray,
        info: Mapping[str, Any],
    ) -> None:
        """Take in one step of every env. Fillers, which are not `valid`, pay nothing."""
        rule, done = self.rule, terminated | truncated
        if np.count_nonzero(valid) < len(valid):  # an idle row must not hold the others back
            np.maximum(self.starts, self.rows, out=self.starts, where=~valid)
        self.rows += 1
        self.totals += reward
        self.lengths += valid
        raised = rule.raised(info)
        if rule.flag and rule.flags[rule.flag] == "last":
            self.flagged[:] = False
        if raised is not None:
            self.flagged |= raised & valid
        if testing := self.sparsity.needed:
            self.sparsity.step(reward, valid & ~done)
        if not np.count_nonzero(done):
            return
        if testing:
            self.sparsity.end(done, reward, terminated, self.tally)
        if rule.name is None and rule.flags:
            self.info_keys = [key for key in info if isinstance(key, str)]
        for env in np.flatnonzero(done).tolist():
            self._close(env, float(reward[env]), bool(terminated[env]))
            self.totals[env] = self.lengths[env] = self.flagged[env] = 0
            self.starts[env] = self.rows
        self.settled += self.order.release(self.starts.min())

    def give_up(self, max_length: float) -> bool:
        """Count as lost the episodes that are this long. Returns whether any env still plays."""
        if self.lengths.max() >= max_length:
            for env in np.flatnonzero(self.lengths >= max_length).tolist():
                self._close(env, 0.0, False, cut=True)
                self.starts[env] = np.inf
            self.settled += self.order.release(self.starts.min())
        uncut = self.starts < np.inf
        if uncut.all() or self.lengths[uncut].any():
            self.played_at = self.rows
        # An agent that has yet to join a world which never ends would be waited for in vain.
        return bool(uncut.any()) and self.rows - self.played_at <= max_length

    def _close(self, env: int, last_reward: float, terminated: bool, cut: bool = False) -> None:
        if self.starts[env] < np.inf:
            total, length, flagged = self.totals[env], self.lengths[env], self.flagged[env]
            episode = Episode(
                float(total), int(length), last_reward, terminated, bool(flagged), cut
            )
            self.order.add(int(self.starts[env]), env, episode)
            self.ended.append(episode)


class Window:
    """The latest episodes."""

    def __init__(self, rule: SuccessRule, size: int = WINDOW) -> None:
        self.rule, self.size = rule, size
        self.episodes: list[Episode] = []

    def extend(self, episodes: Iterable[Episode]) -> None:
        self.episodes = [*self.episodes, *episodes][-self.size :]

    def score(self) -> Score | None:
        return self.rule.score(self.episodes) if self.episodes else None


def figures(score: Score | None, prefix: str = "") -> dict[str, Any]:
    """A score as it is logged and printed."""
    success, total = (score.success, score.mean_return) if score else (None, None)
    return {f"{prefix}success": success, f"{prefix}return": total}
