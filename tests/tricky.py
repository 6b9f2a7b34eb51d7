"""Environments about which a run could easily say something false."""

import os
import time
from contextlib import suppress

import gymnasium as gym
from gymnasium import spaces
from toys import Lock


class Raffle(gym.Env):
    """No policy wins more than 80%. A win is over in 3 steps, and a loss takes 200."""

    action_space = observation_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.lucky = 0, self.np_random.random() < 0.8
        return 0, {}

    def step(self, action):
        self.age += 1
        won = bool(self.lucky and self.age == 3)
        return 0, float(won), won, False, {}


class Wage(gym.Env):
    """Pays 1 a step for nothing, and 1 more for action 1. `info["worked"]` tells that."""

    action_space = observation_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0 + action, False, False, {"worked": action == 1}


class Fickle(gym.Env):
    """One step. Action 1 is right, unless the variable RIGHT names another."""

    action_space = observation_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action == int(os.environ.get("RIGHT", 1))), True, False, {}


class Scaled(Lock):
    """The lock, paid in another unit, perhaps with a cost for each step."""

    def __init__(self, unit=1.0, cost=0.0):
        super().__init__(6)
        self.unit, self.cost = unit, cost

    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, (0.7 * reward - self.cost * (1 + action)) * self.unit, *rest


class Failing(Lock):
    """After 150 steps of its own, each copy fails in this way. Only `copies` may be open."""

    open = 0

    def __init__(self, fault=None, copies=99):
        super().__init__(2)
        self.fault, self.steps = fault, 0
        assert Failing.open < copies, "no licence is left"
        Failing.open += 1

    def step(self, action):
        self.steps += 1
        if self.steps <= 150 or self.fault is None:
            return super().step(action)
        if self.fault == "endless":
            return 0, 0.0, False, False, {}
        while self.fault == "stubborn":
            with suppress(BaseException):
                time.sleep(100)
        time.sleep(100 * (self.fault == "hang"))
        raise EOFError("the simulator has gone")

    def close(self):
        Failing.open -= 1


for world, limit in (Raffle, 200), (Wage, 10), (Fickle, 1), (Scaled, 30), (Failing, None):
    gym.register(f"{world.__name__}-v0", world, max_episode_steps=limit)
