"""Summaries of many runs."""

from typing import Any

import numpy as np

from agog.util.plots import Series


def median_curve(name: str, x: Any, runs: Any) -> Series:
    """The median of [run, point] curves, in a band from the first quartile to the third."""
    low, middle, high = np.percentile(runs, [25, 50, 75], axis=0)
    return Series(name, x, middle, low, high)
