"""Small set-ups that show the machine doing what the paper says."""

from typing import Any

import gymnasium as gym
import numpy as np

from agog.betting import layout as op
from agog.betting import modules
from agog.betting.layout import BLOCK, COLUMNS, LEFT, RIGHT, VALUES
from agog.betting.learner import Learner
from agog.util.pcg import kernel


class Coins(gym.Env):
    """Shows two fair coins, or one of them twice."""

    observation_space = gym.spaces.MultiDiscrete([2, 2])
    action_space = gym.spaces.Discrete(1)

    def __init__(self, same: bool) -> None:
        self.same = same

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        coins = self.np_random.integers(2, size=2)
        return coins[[0, 0]] if self.same else coins, 0.0, False, False, {}


def certain_of(*blocks: list[int]) -> np.ndarray:
    """Modules that can draw only this program: nine values for each instruction, from column 0."""
    values = np.zeros(COLUMNS, int)
    values[: BLOCK * len(blocks)] = np.ravel(blocks)
    return np.stack([np.eye(VALUES)[values]] * 2)


def bet_on_coins(bets: int, same: bool, seed: int) -> float:
    """LEFT's winnings per bet, where it always says that two coins match and RIGHT denies it."""
    program = certain_of(
        [op.MOVE_AGENT, 0, 0, 0, 0, 0, 0, 0, BLOCK], [op.BET, 0, 0, 0, 1, 0, 0, 0, 0]
    )
    program[LEFT, BLOCK + 5] = np.eye(VALUES)[-1]
    learner = Learner(Coins(same), seed=seed)
    learner.set_modules(program)
    learner.run(12 * bets)  # the loop takes 12 time steps
    return float(learner["lead"] / learner["bets"])


def story_holds(learner: Learner) -> bool:
    """Whether reward rates rise strictly up both stacks, and every column sums to 1."""
    rising = []
    for stack, height in zip(learner.stack, learner["checkpoints"], strict=True):
        rates = np.diff(stack["reward"][: height + 1]) / np.diff(stack["time"][: height + 1])
        rising.append((np.diff(rates) > 0).all())
    return bool(all(rising) and np.allclose(learner["modules"].sum(2), 1, rtol=0, atol=1e-9))


def winnings(learner: Learner) -> float:
    """What the two modules have had beyond the external reward, added together."""
    record = learner.machine[0]
    return sum(modules.reward(record, side) - learner["external"] for side in (LEFT, RIGHT))


def story_example() -> tuple[int, bool]:
    """Set checkpoints at (time, reward) = (10, 0) and (20, 10), and run SSA at (30, 12).

    Returns how many were popped, and whether the modules are as they were before the second.
    """
    learner = Learner()
    seen = []
    for column, (time, reward) in enumerate([(10, 0), (20, 10), (30, 12)]):
        learner.machine[["time", "external"]] = time, reward
        learner.machine["blocked"] = False
        seen.append(learner["modules"].copy())
        _change(learner.machine, learner.stack, learner.backups, column, time < 30)
    popped = 3 - int(learner["checkpoints"][LEFT])
    return popped, np.array_equal(learner["modules"], seen[1]) and (seen[2] != seen[1]).any()


@kernel
def _change(machine: Any, stack: Any, backups: Any, column: int, changing: bool) -> None:
    side, value = np.int64(LEFT), np.uint64(0)
    modules.success_story(machine[0], stack, backups, side)
    if changing:
        modules.change_probability(
            machine[0], stack, backups, side, np.uint64(column), value, changing
        )
