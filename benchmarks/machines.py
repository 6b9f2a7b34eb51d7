"""The speed of the betting machine, OOPS, drawing and `agog iq`, each on one core, against targets.

Run: python benchmarks/machines.py
"""

import random
import time

import gymnasium as gym

from agog.art import fit
from agog.betting import Learner
from agog.experiments.art import glyph
from agog.iq import universal_test
from agog.iq.watch import cores
from agog.powerplay import Solver, parse_tasks

UNSOLVABLE = "f(1) = 17\nf(2) = 4096\nf(3) = -31\nf(4) = 977"


class EpsilonGreedy:
    def reset(self, symbols, seed):
        self.rng, self.means, self.last = random.Random(seed), [0.0] * symbols, 0

    def act(self, observation, reward):
        self.means[self.last] += 0.1 * (reward - self.means[self.last])
        greedy = self.rng.random() > 0.05
        self.last = self.means.index(max(self.means)) if greedy else self.rng.randrange(5)
        return self.last


def seconds(work, small, large):
    """Time work(large), once work(small) has loaded everything."""
    work(small)
    started = time.perf_counter()
    work(large)
    return time.perf_counter() - started


def rate(name, target, work, small, large, units=1):
    print(f"{name}: {large * units / seconds(work, small, large):,.0f}/s (target {target})")


def search(instructions):
    Solver(parse_tasks(UNSOLVABLE)).solve(instructions)


def aiq(agent, workers=1):
    return lambda programs: universal_test([agent], 1000, programs, workers=workers)


if __name__ == "__main__":
    rate("betting, time steps", "30M", lambda steps: Learner(room=True).run(steps), 10, 2 * 10**8)
    lake = gym.make("FrozenLake-v1")
    rate("betting on FrozenLake, time steps", "none", lambda n: Learner(lake).run(n), 999, 10**7)
    rate("OOPS, instructions", "10M", search, 10, 3 * 10**8)
    for name in ("freq", "q", "q-lambda", "curious-q"):
        rate(f"iq {name}, interactions with sampling", "5M", aiq(name), 20, 5000, 2000)
    rate("iq, a Python agent's interactions", "200k", aiq(EpsilonGreedy), 20, 1000, 2000)
    in_processes = aiq("machines:EpsilonGreedy", cores())
    rate(f"the same in {cores()} processes, with start-up", "none", in_processes, 20, 5000, 2000)
    knight = glyph("♞")
    for bits in (2000, 20_000):
        print(f"draw, {bits:,} bits: {seconds(lambda n: fit(knight, n), 200, bits):.1f} s")
