"""How fast each source's loss is falling, and the share of training that earns it. Ours.

Progress is a source's recent loss against its own earlier record: the lowest that it reached in
the first half of training so far. Junk never improves on its record. A wrong label first gets
worse, and memorising it later only wins back lost ground, which does not count.
"""

import numpy as np

from agog.checkpoint import Stateful

FLOOR = 0.03  # the least weight, so that a source that starts to pay is noticed
FORGETTING = 6  # a loss seen at time s has weight (s / now) ** FORGETTING
LEADERS = 0.85  # the quantile of progress that the rest are measured against
FULL_PROGRESS = 0.4  # a fall of this share of the record earns the full weight
LEAST_PROGRESS = 0.02
SLACK = 0.25  # of the best examples' gain, by which another may fall short of them
STALLED_SHARE = 0.2  # of the pool; the floor is at its lowest from here on
MASTERED, MASTERED_WEIGHT = 0.1, 0.3  # below this share of the usual loss, little is left to learn


class SourceProgress(Stateful):
    """Tracks sources of these sizes. Time is the number of losses seen."""

    saved = ("seen", "marked_at", "sums", "mark", "record", "untrained")

    def __init__(self, sizes: np.ndarray) -> None:
        self.sizes = sizes
        self.seen = 0
        self.untrained = 0.0  # the mean of the very first losses
        self.sums = np.zeros((3, len(sizes)))  # of recent weights, losses and squared losses
        self.marked_at = 0  # the marks are taken each time that `seen` doubles
        self.mark = np.full(len(sizes), np.nan)
        self.record = np.full(len(sizes), np.nan)

    def add(self, sources: np.ndarray, losses: np.ndarray) -> None:
        """Take in losses. Those that are not finite, as after an overflow, are left out."""
        fine = np.isfinite(losses)
        if not self.seen and fine.any():
            self.untrained = float(losses[fine][:32].mean())
        self.sums *= (self.seen / (self.seen + len(losses))) ** FORGETTING
        self.seen += len(losses)
        for power, total in enumerate(self.sums):
            total += np.bincount(sources[fine], losses[fine] ** power, len(total))
        if self.seen >= 1.9 * self.marked_at:
            self.record = np.fmin(self.record, self.mark)
            steady = self.sums[0] >= np.minimum(8, self.sizes / 2)  # luck must not set a record
            self.mark, self.marked_at = np.where(steady, self.recent()[0], np.nan), self.seen

    def shares(self) -> np.ndarray:
        """Return each source's share of the draws. At equal progress it goes by size."""
        weights = np.ones(len(self.sizes))
        judged = np.isfinite(self.record) & (self.sums[0] > 0)
        if judged.any():
            weights[judged] = self._weights(judged)
        weights *= self.sizes
        return weights / weights.sum()

    def recent(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each source's recent loss, and its standard error where it has many examples."""
        with np.errstate(divide="ignore", invalid="ignore"):
            mean, square = self.sums[1:] / self.sums[0]
            variance = np.maximum(square - mean**2, 0) * (self.sizes > 1)
            return mean, np.sqrt(variance / np.maximum(self.sums[0], 1))

    def _weights(self, judged: np.ndarray) -> np.ndarray:
        loss, error, record, sizes = (x[judged] for x in (*self.recent(), self.record, self.sizes))
        progress = (record - loss + error) / (np.abs(record) + 1e-12)
        par = min(FULL_PROGRESS, np.quantile(progress, LEADERS, method="higher") / 2)
        weights = np.clip(1 + 1.5 * (progress - par) / max(par, LEAST_PROGRESS), 0, 1)

        # One example's progress is noisy, so it is also judged by all that it has gained so far.
        good = np.quantile(loss, 0.25)
        slack = SLACK * max(abs(good), self.untrained - good) + 1e-12
        gained = np.clip(2 - (loss - good) / slack, 0, 1)
        weights = np.where(sizes == 1, np.maximum(weights, gained), weights)

        # A few stalled examples are more likely hard than wrong, and cost little to keep.
        stalled = np.average(1 - weights, weights=sizes)
        floor = max(FLOOR, 1 - (stalled / STALLED_SHARE) ** 2)
        typical = np.average(np.abs(loss), weights=weights * sizes) + 1e-12
        unmastered = np.clip(np.abs(loss) / (MASTERED * typical), MASTERED_WEIGHT, 1)
        return np.maximum(weights, floor) * unmastered
