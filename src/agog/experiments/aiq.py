"""AIQ (Legg and Veness, 2011): the published table, and whether the intervals hold."""

import numpy as np

from agog.experiments import Outcome, at_least, near, reported
from agog.iq.sampling import sample
from agog.iq.universal import play
from agog.iq.watch import cores
from agog.util.plots import Chart, Series

PROGRAMS = 10_000
NAMES = ("freq", "q", "q-lambda")
PUBLISHED = {
    1000: (40.2, 41.8, 44.3),
    3000: (42.6, 46.3, 48.1),
    10_000: (45.2, 50.2, 51.5),
    30_000: (47.3, 52.5, 53.7),
    100_000: (49.1, 54.1, 54.8),
}
REPEATS, REPEAT_PROGRAMS, REPEAT_STEPS = 100, 200, 200


def run(seed: int = 0, full: bool = False) -> Outcome:
    drawn, results, table = sample(PROGRAMS, seed), [], []
    lengths = list(PUBLISHED) if full else [1000, 10_000]
    for steps in lengths:
        others = ("curious-q", "random") if steps == 1000 else ()
        scores = play({name: name for name in NAMES + others}, drawn, steps, workers=cores())
        rows = scores.rows()
        table.append([row["score"] for row in rows[: len(NAMES)]])
        for name, score, wanted in zip(NAMES, table[-1], PUBLISHED[steps], strict=True):
            results.append(near(f"{steps:,} steps: {name}", score, wanted, 2.5, str(wanted)))
        results += [
            at_least(
                f"{steps:,} steps: the smaller gap, in that order", np.diff(table[-1]).min(), 0
            ),
            reported(f"{steps:,} steps: half-width", max(r["half_width"] for r in rows), "0.4-0.5"),
            reported(f"{steps:,} steps: programs dropped", PROGRAMS - len(scores.values["q"])),
        ]
        if others:
            results.append(reported(f"{steps:,} steps: curious-q", rows[-2]["score"]))
            results.append(near("random", rows[-1]["score"], 0, 1e-9))
    results.append(at_least(f"intervals of {REPEATS} that hold the long run", coverage(seed), 90))
    series = [
        Series(name, lengths, ours, colour=place)
        for place, (name, ours) in enumerate(zip(NAMES, np.transpose(table), strict=True))
    ]
    series += [
        Series("", list(PUBLISHED), published, kind="scatter", colour=place)
        for place, published in enumerate(np.transpose(list(PUBLISHED.values())))
    ]
    return Outcome(results, [Chart("AIQ (dots: published)", "steps", "score", series, log_x=True)])


def coverage(seed: int, programs: int = REPEAT_PROGRAMS, steps: int = REPEAT_STEPS) -> int:
    """How many of 100 independent intervals hold the mean of the other 99 scores."""
    seeds = np.random.default_rng(seed).integers(2**62, size=REPEATS).tolist()
    rows = [play({"q": "q"}, sample(programs, each), steps).rows()[0] for each in seeds]
    scores, widths = np.array([(row["score"], row["half_width"]) for row in rows]).T
    long_run = (scores.sum() - scores) / (REPEATS - 1)
    return int((np.abs(scores - long_run) <= widths).sum())
