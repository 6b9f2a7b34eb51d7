"""A gaze that goes where it expects to save the most bits, and stops when it is bored. Ours."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agog.envs.attention import Attention
from agog.selection.observer import Observer
from agog.settings import checked
from agog.util.plots import Chart, Series

GREYS = 8
BORED = 0.08  # bits for each pixel
UNSEEN = 100.0  # more than a look can pay


class Look(NamedTuple):
    region: int
    x: float
    y: float
    pay: float  # bits for each pixel


def wander(
    env: Attention,
    looks: int = 500,
    seed: int = 0,
    pay: Callable[[Observer, np.ndarray], float] = Observer.interestingness,
) -> list[Look]:
    """Look at most this many times: a bandit over the regions, on each one's recent pay."""
    observer = Observer()
    count = env.regions**2
    places = np.column_stack(np.divmod(np.arange(count), env.regions))
    expected, total = np.full(count, UNSEEN), 0.0
    darkest, lightest = int(env.picture.min()), int(env.picture.max())
    seen, info = env.reset(seed=checked("seed", seed, int))
    path = []
    for _ in range(checked("looks", looks, int, low=1)):
        region = seen["region"]
        pixels = (seen["glimpse"].ravel().astype(int) - darkest) * GREYS // (lightest - darkest + 1)
        paid = pay(observer, pixels) / len(pixels)
        observer.learn(pixels)
        x, y = info["centre"].tolist()
        path.append(Look(region, x, y, paid))
        expected[region], total = paid, total + paid
        if expected.max() < BORED:
            break
        # Like a forager, it stays while a region beats its average. Then it tries the nearest
        # that it has not seen, or goes back to the best.
        if paid <= max(BORED, total / len(path)):
            region = np.argmax(expected - 1e-9 * np.hypot(*(places - places[region]).T))
        seen, _, _, _, info = env.step(region)
    return path


def path_chart(env: Attention, path: list[Look], title: str = "Where the gaze went") -> Chart:
    """Draw the path over the picture, with a dot at each look that paid."""
    step = max(env.picture.shape) // 1024 + 1
    x, y, pay = np.array([look[1:] for look in path]).T
    x, y, paid = x / step, y / step, pay >= BORED
    series = [Series("", x, y), Series("", x[paid], y[paid], kind="scatter")]
    faded = np.dstack([128 + env.picture[::step, ::step] // 2] * 3)
    return Chart(title, "", "", series, background=faded)
