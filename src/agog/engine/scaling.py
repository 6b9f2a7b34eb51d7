"""Turns a reward's raw figure into a bonus that is ready to add to the task's reward."""

import numpy as np

from agog.checkpoint import Stateful
from agog.engine.units import NOTHING, first_sizes, usual_size
from agog.steps import Steps
from agog.util.stats import winsorized

HALF_LIFE = 8192  # transitions
LIMIT = 10.0  # a normalised bonus stays within this
HORIZON = 100  # steps, as with a discount of 0.99
GUIDE_FACTOR, EFFORT_FACTOR = 0.1, 20.0
TOLL_FACTOR, TOLL_HALF_LIFE = 40.0, 2**18  # it fades, since there may be no prize to find
WIN_EVIDENCE = 32  # episodes
SHARE = 0.01  # of what the task has at stake


class BonusScaler(Stateful):
    """Tracks the usual size of the raw pay, and of the task's reward.

    Args:
        least: Pay smaller than this is not blown up again, so a bonus can end.

    Attributes:
        size: The usual size of the task's rewards that are not zero; 0 before the first.
        toll: The weight until there is a prize, in units of `size`; 0 until that is known.
    """

    saved = (
        "count",
        "intrinsic_mean",
        "intrinsic_mean_square",
        "size",
        "toll",
        "cost",
        "prize",
        "wins",
        "ends",
        "oldest",
    )

    def __init__(self, least: float) -> None:
        self.least, self.count, self.oldest = least, 0, 0
        self.size = self.toll = 0.0
        self.intrinsic_mean = self.intrinsic_mean_square = 0.0
        self.cost = self.prize = self.wins = self.ends = 0.0

    def normalise(self, intrinsic: np.ndarray, steps: Steps) -> np.ndarray:
        """Centre the pay, so that it gives no reason to shun a goal, and bring it to size 1.

        Centring fines each dull step, and dying would escape those fines. So until the task's own
        reward gives a reason to live, a lost episode is fined for each step it could have lived.
        """
        size = (max(self.intrinsic_mean_square**0.5, self.least) if self.count else 1.0) or 1.0
        bonus = np.minimum(np.maximum((intrinsic - self.intrinsic_mean) / size, -LIMIT), LIMIT)
        if not self.prize and steps.terminated.any():
            unlived = np.clip(self.oldest - steps.age, 0, HORIZON)
            lost = steps.terminated & ~self._won(steps)
            fine = unlived * self.intrinsic_mean_square**0.5 / size
            bonus = np.where(lost & (unlived > 0), np.minimum(bonus, 0) - fine, bonus)
        return bonus * steps.valid

    @property
    def weight(self) -> float:
        """A hundredth of the task's prize, or else its running cost; less once episodes are won."""
        unwon = 1 - self.wins / max(self.ends, WIN_EVIDENCE)
        toll = max(self.toll * 0.5 ** (self.count / TOLL_HALF_LIFE), SHARE)
        prize = SHARE * self.prize or toll * self.size or SHARE
        return max(prize, self.cost * unwon**4)

    def weights(self, rewards: np.ndarray) -> np.ndarray | float:
        """The weight of each row of a block, which takes up the task's unit at its first reward."""
        if self.size:
            return self.weight
        sizes = first_sizes(rewards)
        return SHARE * np.where(sizes, sizes, 1.0)

    def notice(self, rewards: np.ndarray) -> None:
        """Take in a block's rewards, if they are the first. That cannot wait for `update`."""
        self.size = self.size or float(first_sizes(rewards).max(initial=0))

    def update(self, intrinsic: np.ndarray, steps: Steps) -> None:
        """Take in the raw pay for a block."""
        intrinsic, rewards = winsorized(intrinsic[steps.valid]), steps.reward[steps.valid]
        self.count += len(intrinsic)
        rate = max(1 - 0.5 ** (len(intrinsic) / HALF_LIFE), len(intrinsic) / self.count)
        # The mean moves faster, or pay that has ended would linger as a fine.
        self.intrinsic_mean += (1 - (1 - rate) ** 4) * (
            float(intrinsic.mean()) - self.intrinsic_mean
        )
        self.intrinsic_mean_square += rate * (
            float(np.square(intrinsic).mean()) - self.intrinsic_mean_square
        )
        self.cost += rate * (_running_cost(rewards, steps.action.reals[steps.valid]) - self.cost)
        self.size = usual_size(rewards) or self.size
        if self.size and not self.toll:
            self.toll = TOLL_FACTOR if _is_toll(steps) else SHARE
        if (best := float(rewards.max())) > NOTHING:  # one freak reward gives way to the next ones
            self.prize = max(best, (best * self.prize) ** 0.5)
        self.oldest = max(self.oldest, int(steps.age.max()))
        kept = 0.5 ** (steps.done.sum() / WIN_EVIDENCE)
        self.wins = float(kept * self.wins + self._won(steps).sum())
        self.ends = float(kept * self.ends + steps.done.sum())

    def _won(self, steps: Steps) -> np.ndarray:
        """An episode is won if it ends on a reward, or puts an end to a running cost."""
        return steps.terminated & (steps.reward > -1.001 * self.cost)


def _is_toll(steps: Steps) -> bool:
    """Whether aimless play pays one fixed cost for some of its actions, and nothing for the rest.

    Such a toll, like a cost on effort, teaches only to do nothing. A cost that comes in runs
    belongs to places and not actions, and is taken for the task itself.
    """
    going = steps.valid & ~steps.terminated
    paid, pairs = steps.reward < 0, going[1:] & going[:-1]
    costs = steps.reward[going & paid]
    if not (pairs.any() and 0.1 < len(costs) / going.sum() < 0.75 and np.ptp(costs) == 0):
        return False
    share = paid[going].mean()
    return bool(np.mean((paid[1:] != paid[:-1])[pairs]) > 1.5 * share * (1 - share))


def _running_cost(rewards: np.ndarray, amounts: np.ndarray) -> float:
    """The bonus that the task's usual cost calls for.

    A flat cost says nothing, and the bonus must match it. One that varies is a guide, to be
    disturbed little. One on effort alone teaches only to keep still, and must be far outweighed.
    """
    rewards, effort = winsorized(rewards), np.square(amounts).sum(1)
    usual = float(np.median(rewards))
    factor = 1.0 if np.mean(np.isclose(rewards, usual, atol=0)) > 0.5 else GUIDE_FACTOR
    if rewards.std() * effort.std() > 0 and np.corrcoef(rewards, effort)[0, 1] < -0.9:
        factor = EFFORT_FACTOR
    return max(-usual, 0) * factor
