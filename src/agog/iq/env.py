"""A program of the reference machine as a Gymnasium environment: `agog.iq.env:AIQ-v0`."""

from typing import Any

import gymnasium as gym
import numpy as np

from agog.iq import machine as bf
from agog.iq.sampling import screened


class ProgramEnv(gym.Env):
    """Rewards run from -100 to 100. An episode is truncated if the program overruns its limit.

    Args:
        program: The program's text, or the seed from which to sample one.
        negated: Negate the rewards.
    """

    def __init__(self, program: str | int = 0, negated: bool = False) -> None:
        if not isinstance(program, str):
            program = next(screened(np.random.default_rng(program)))[0]
        self.program, self.sign, self.machine = program, -1 if negated else 1, bf.new_machine()
        self.observation_space = gym.spaces.Discrete(bf.SYMBOLS)
        self.action_space = gym.spaces.Discrete(bf.SYMBOLS)
        bf.load(self.machine, program)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        bf.restart(self.machine, int(self.np_random.integers(2**62)))
        return bf.MID, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict]:
        outcome = bf.interact(self.machine, bf.checked_action(action))
        if outcome == bf.OVERRUN:
            return bf.MID, 0.0, False, True, {}
        return outcome % bf.SYMBOLS, self.sign * bf.reward_of(outcome), False, False, {}


gym.register("AIQ-v0", f"{__name__}:ProgramEnv", max_episode_steps=1000)
