"""Pairs of observations from one episode, for codes that learn what comes soon after what."""

import numpy as np

from agog.steps import Steps


def later_pairs(
    steps: Steps, count: int, discount: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sample observations, each with a later one of its episode, at a geometric offset.

    Returns the first ones' rows in `steps.obs.flat()`, and the others' in `steps.next_obs.flat()`.
    """
    env, time = np.nonzero(steps.valid.T)
    episode = np.cumsum(steps.first[time, env] | (np.diff(env, prepend=-1) != 0))
    start = rng.integers(len(time), size=count)
    room = np.searchsorted(episode, episode[start], "right") - start
    offset = np.log1p(-rng.random(count) * (1 - discount**room)) / np.log(discount)
    end = start + np.minimum(offset.astype(np.int64), room - 1)
    rows = time * steps.valid.shape[1] + env
    return rows[start], rows[end]
