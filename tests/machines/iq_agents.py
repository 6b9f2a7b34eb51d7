"""Agents for the tests of `agog iq`. Worker processes import this, so it imports little."""

import os
import random
import time


class Greedy:
    """Tries each action, and then keeps to the one that paid most."""

    def reset(self, symbols, seed):
        self.paid, self.last, self.step = [1e3] * symbols, None, 0

    def act(self, observation, reward):
        if self.last is not None:
            self.paid[self.last] = reward
        self.last = self.paid.index(max(self.paid))
        return self.last


class Dice:
    def reset(self, symbols, seed):
        self.rng, self.step = random.Random(seed), 0
        print("a chatty agent")

    def act(self, observation, reward):
        self.step += 1
        return self.misbehave() if self.step == 7 else self.rng.randrange(5)

    def misbehave(self):
        return 0


class Raises(Dice):
    def misbehave(self):
        raise KeyError("lost")


class Illegal(Dice):
    def misbehave(self):
        return 5


class Fraction(Dice):
    def misbehave(self):
        return 1.0


class Hangs(Dice):
    def misbehave(self):
        time.sleep(1000)


class Dies(Dice):
    def misbehave(self):
        os._exit(0)
