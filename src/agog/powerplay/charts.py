"""Pictures of a PowerPlay run."""

import numpy as np

from agog.powerplay.classifier import Classifier, output
from agog.powerplay.loop import PowerPlay
from agog.util.plots import Chart, Series

PIXELS = 200


def charts(play: PowerPlay) -> list[Chart]:
    work = np.cumsum([0, *(step["spent"] for step in play.steps)])
    growth = Chart("The repertoire", "work", "accepted", [Series("", work, range(len(work)))])
    if not isinstance(play.domain, Classifier):
        return [growth]
    grid, weights = np.linspace(0, 1, PIXELS + 1), play.solver["weights"]
    shade = 0.25 * np.array([[output(weights, x, y) > 0 for x in grid] for y in grid])
    shade[0, 0] = 1  # fixes the scale of greys
    x, y, label = np.reshape(play.tasks, (-1, 3)).T
    points = [Series("", PIXELS * x[label == k], PIXELS * y[label == k]) for k in (0, 1)]
    axes = f"{PIXELS} x", f"{PIXELS} y"
    return [
        growth,
        Chart("Label 1: orange, and grey", *axes, points, "scatter", background=shade),
    ]
