"""Who gets paid in a stream that is a third constant, a third learnable and a third noise."""

from typing import Any

import numpy as np
from gymnasium import spaces

from agog.engine.curiosity import Curiosity
from agog.experiments import Outcome, Result
from agog.transitions import Transitions
from agog.util.plots import Chart, Series

WIDTH, VECTORS, ACTIONS = 64, 32, 4
ROWS, ENVS = 128, 18  # each rollout is one episode, and each env shows one third
SKIPPED = 3  # rollouts
RIVALS = ("rnd", "icm", "e3b")


def pay_shares(reward: str, seed: int, rollouts: int = 30, **settings: Any) -> np.ndarray:
    """The shares of the positive raw pay that go to [constant, learnable, noise]."""
    rng = np.random.default_rng(seed)
    vectors = rng.standard_normal((VECTORS + 1, WIDTH), np.float32)
    table = rng.integers(VECTORS, size=(VECTORS, ACTIONS))
    box, third = spaces.Box(-np.inf, np.inf, (WIDTH,)), np.arange(ENVS) % 3
    curiosity = Curiosity(
        box,
        spaces.Discrete(ACTIONS),
        ENVS,
        reward=reward,
        weight=1,
        normalize=False,
        seed=seed,
        **settings,
    )
    no, paid = np.zeros((ROWS, ENVS), bool), np.zeros(3)
    for rollout in range(rollouts):
        actions, places = rng.integers(ACTIONS, size=no.shape), [rng.integers(VECTORS, size=ENVS)]
        for action in actions:
            places.append(table[places[-1], action])
        seen = vectors[np.where(third == 0, VECTORS, places)]
        seen[:, third == 2] = rng.standard_normal(seen[:, third == 2].shape)
        last = no | (np.arange(ROWS) == ROWS - 1)[:, None]
        steps = Transitions(
            obs=seen[:-1],
            action=actions,
            next_obs=seen[1:],
            reward=no,
            terminated=no,
            truncated=last,
        )
        pay = curiosity.observe(steps).clip(0).sum(0)
        if rollout >= SKIPPED:
            paid += np.bincount(third, pay)
    return paid / paid.sum()


def run(seed: int = 0, full: bool = False) -> Outcome:
    seeds = range(seed, seed + (10 if full else 3))
    shares = {
        name: np.median([pay_shares(name, s) for s in seeds], 0) for name in ("wonder", *RIVALS)
    }
    _, learnable, noise = map(float, shares["wonder"])
    results = [
        Result("wonder: share paid to noise", noise, "< 0.1", noise < 0.1),
        Result("wonder: share paid to the learnable third", learnable, "> 0.8", learnable > 0.8),
    ]
    for name in RIVALS:
        share = float(shares[name][2])
        results.append(Result(f"{name}: share paid to noise", share, "> wonder's", share > noise))
    series = [
        Series(name, ["constant", "learnable", "noise"], values) for name, values in shares.items()
    ]
    return Outcome(
        results, [Chart("Who gets paid", "third", "share of the pay", series, kind="bar")]
    )
