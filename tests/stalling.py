"""An environment that hangs partway through a run on the node that a test is about to kill."""

import os
import time
from pathlib import Path

import gymnasium as gym
from toys import Aim


class Stalling(Aim):
    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 10 and "STALL_AND_TOUCH" in os.environ:
            Path(os.environ["STALL_AND_TOUCH"]).touch()
            time.sleep(600)
        return super().step(action)


gym.register("Stalling-v0", Stalling)
