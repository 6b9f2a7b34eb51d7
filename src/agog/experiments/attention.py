"""A gaze leaves blank and noisy regions for patterned ones, and moves on once it knows them.

The picture and the targets are ours. The control is the same gaze, paid for surprise.
"""

from itertools import groupby

import numpy as np

from agog.envs.attention import Attention
from agog.experiments import Outcome, at_least, at_most, reported
from agog.selection import gaze

REGIONS, SIDE = 6, 48
BLANK, NOISE, PATTERN = range(3)


def picture(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a picture in thirds of blank, noise and mirrored tiles, and each region's kind."""
    kinds = rng.permutation(np.arange(REGIONS**2) % 3)
    regions = np.full((len(kinds), SIDE, SIDE), 255, np.uint8)
    for region, kind in zip(regions, kinds, strict=True):
        if kind != BLANK:
            tile = SIDE if kind == NOISE else int(rng.integers(4, 9))
            region[:] = np.pad(rng.integers(256, size=(tile, tile)), (0, SIDE - tile), "symmetric")
    return np.block([list(row) for row in regions.reshape(REGIONS, REGIONS, SIDE, SIDE)]), kinds


def run(seed: int = 0, full: bool = False) -> Outcome:
    figures, charts = [], []
    for offset in range(10 if full else 3):
        image, kinds = picture(np.random.default_rng(seed + offset))
        env = Attention(image, REGIONS)
        path = gaze.wander(env, seed=seed + offset)
        control = gaze.wander(env, len(path), seed + offset, lambda seer, seen: -seer.beauty(seen))
        figures.append(_figures(path, control, kinds))
        charts += [gaze.path_chart(env, path, "Paid for progress")]
        charts += [gaze.path_chart(env, control, "Paid for surprise")]
    blank, noise, pattern, found, left, looks, fooled = np.median(figures, 0).tolist()
    results = [
        at_most("looks at each blank region", blank, 2),
        at_most("looks at each noisy region", noise, 2),
        at_least("looks at each patterned region", pattern, 4),
        at_least("share of the patterns that held the gaze", found, 0.9),
        at_most("a pattern's last pay / its first", left, 0.1),
        reported("looks until bored", looks),
        at_least("paid for surprise: share of looks at noise", fooled, 0.5),
    ]
    return Outcome(results, charts[:2])


def _figures(path: list[gaze.Look], control: list[gaze.Look], kinds: np.ndarray) -> list[float]:
    counts = np.bincount([look.region for look in path], minlength=len(kinds))
    by_region = groupby(sorted(path, key=lambda look: look.region), lambda look: look.region)
    pays = [[look.pay for look in looks] for at, looks in by_region if kinds[at] == PATTERN]
    return [
        *(counts[kinds == kind].mean() for kind in (BLANK, NOISE, PATTERN)),
        np.mean(counts[kinds == PATTERN] > 1),
        sum(pay[-1] for pay in pays) / sum(pay[0] for pay in pays),
        len(path),
        float(np.mean([kinds[look.region] == NOISE for look in control])),
    ]
