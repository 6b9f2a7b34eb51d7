"""A report's charts."""

from collections.abc import Mapping, Sequence

import numpy as np

from agog.report.reading import Run
from agog.util.plots import Chart, Series

POINTS = 240  # on a curve
LONGEST_NAME = 44
RANGES = {"success": (-0.03, 1.03)}  # or a flat curve would get an axis of impossible shares


def progress(groups: Mapping[str, Sequence[Run]]) -> list[Chart]:
    """Success and return, by steps and by seconds."""
    charts = []
    for figure, label in (("success", "share of recent episodes"), ("return", "recent mean")):
        for x in ("steps", "seconds"):
            bands = [
                band(name, [run.curve(x, figure) for run in runs], colour)
                for colour, (name, runs) in enumerate(groups.items())
            ]
            if series := [each for each in bands if each is not None]:
                title, y_range = f"{figure.capitalize()} by {x}", RANGES.get(figure)
                charts.append(Chart(title, x, label, series, y_range=y_range))
    return charts


def band(name: str, curves: Sequence[tuple[np.ndarray, np.ndarray]], colour: int) -> Series | None:
    """The seeds' median and range. A seed that stopped early keeps its last value."""
    curves = [_smoothed(x, y) for x, y in curves if len(x)]
    name = name if len(name) <= LONGEST_NAME else f"{name[:21]}…{name[-21:]}"
    if len(curves) < 2:
        return Series(name, *curves[0], colour=colour) if curves else None
    grid = np.linspace(min(x[0] for x, _ in curves), max(x[-1] for x, _ in curves), POINTS)
    values = np.array([np.interp(grid, x, y) for x, y in curves])
    name = f"{name} ({len(curves)} seeds)"
    return Series(name, grid, np.median(values, 0), values.min(0), values.max(0), colour=colour)


def learning(run: Run) -> list[Chart]:
    """The model's bits with the discoveries on them, and the bonus against the task's reward."""
    charts = []
    steps, bits = _smoothed(*run.curve("steps", "bits"))
    if len(steps):
        series = [Series("new data, before learning", steps, bits)]
        if when := [discovery["steps"] for discovery in run.discoveries]:
            series.append(Series("discovery", when, np.interp(when, steps, bits), kind="scatter"))
        charts.append(Chart("Bits per step", "steps", "bits", series))
    elif len((pay := _smoothed(*run.curve("steps", "pay")))[0]) and pay[1].any():
        charts.append(Chart("Raw pay (no model in bits)", "steps", "per step", [Series("", *pay)]))
    sizes = [
        Series(name, *_smoothed(*run.curve("steps", figure)))
        for name, figure in (("bonus", "bonus_size"), ("task's reward", "reward_size"))
    ]
    if len(sizes[0].x):
        # Release 0.1 logged only a fading average, under the plain name.
        fading = any("bonus_size" in row and "recent_bonus_size" not in row for row in run.rows)
        label = "fading mean size per step" if fading else "mean size per step"
        charts.append(Chart("Bonus against reward", "steps", label, sizes))
    return charts


def _smoothed(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(x) <= POINTS:
        return x, y
    bins = np.arange(len(x)) * POINTS // len(x)
    return np.bincount(bins, x) / np.bincount(bins), np.bincount(bins, y) / np.bincount(bins)
