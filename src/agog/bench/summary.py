"""Medians and intervals over seeds. An unsolved run counts as taking for ever."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from agog.bench.jobs import Job, Result
from agog.util.plots import Chart, Series

RESAMPLES = 2000
CHART_POINTS = 100

Cells = dict[tuple[str, str], list[tuple[Job, Result]]]


def interval(values: Sequence[float]) -> list[float]:
    """The central 95% of the medians of resamples. With five values or fewer it is their range."""
    medians = np.median(np.random.default_rng(0).choice(values, (RESAMPLES, len(values))), axis=1)
    return np.quantile(medians, [0.025, 0.975], method="inverted_cdf").tolist()


def median_to_solve(results: Sequence[Result], key: str) -> float:
    return float(np.median(_to_solve(results, key)))


def summarise(finished: Sequence[tuple[Job, Result]]) -> list[dict[str, Any]]:
    """One row for each task and contender. None stands for "never", or for "not measured"."""
    rows = []
    for (task, reward), cell in _cells(finished).items():
        results, solvable = [r for _, r in cell], cell[0][0].trial.has_goal
        row: dict[str, Any] = {"task": task, "reward": reward, "runs": len(results)}
        row["solved"] = sum(result["solved"] for result in results) if solvable else None
        for key in (
            "steps",
            "seconds",
            "success",
            "return",
            "reference_success",
            "reference_return",
            "eval_steps",
            "eval_seconds",
        ):
            values = [result[key] for result in results if result.get(key) is not None]
            if solvable and key in ("steps", "seconds"):
                values = _to_solve(results, key)
                stops = [result[key] for result in results if not result["solved"]]
                row[f"stopped_at_{key}"] = min(stops, default=None)
            row[key] = _finite(float(np.median(values))) if values else None
            row[f"{key}_interval"] = [_finite(end) for end in interval(values)] if values else None
        rows.append(row)
    return rows


def charts(finished: Sequence[tuple[Job, Result]]) -> list[Chart]:
    """For each task, the median curve of each contender, between its worst and best seeds."""
    rewards = list(dict.fromkeys(result["reward"] for _, result in finished))
    panels: dict[tuple[str, str], list[Series]] = {}
    for (task, reward), cell in _cells(finished).items():
        column, label = (2, "return") if cell[0][0].trial.until_success is None else (1, "success")
        known = [[row for row in result["curve"] if row[column] is not None] for _, result in cell]
        if curves := [np.array(curve, float) for curve in known if curve]:
            steps = np.linspace(0, max(curve[-1, 0] for curve in curves), CHART_POINTS)
            seeds = np.array([np.interp(steps, curve[:, 0], curve[:, column]) for curve in curves])
            middle, low, high = np.quantile(seeds, [0.5, 0, 1], axis=0)
            series = Series(reward, steps, middle, low, high, colour=rewards.index(reward))
            panels.setdefault((task, label), []).append(series)
    return [Chart(task, "steps", label, series) for (task, label), series in panels.items()]


def _cells(finished: Sequence[tuple[Job, Result]]) -> Cells:
    cells: Cells = {}
    for job, result in finished:
        cells.setdefault((job.trial.name, job.contender.name), []).append((job, result))
    return cells


def _to_solve(results: Sequence[Result], key: str) -> list[float]:
    return [result[key] if result["solved"] else math.inf for result in results]


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
