"""A weight for the bonus that may change as training goes on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from agog.errors import AgogError
from agog.settings import checked

Weight = float | Sequence[tuple[float, float]] | Callable[[int], float] | None


def checked_weight(weight: Any) -> Any:
    """Return None, a number, a function of the transitions seen, or points to join with lines."""
    if weight is None or callable(weight):
        return weight
    if not isinstance(weight, list | tuple):
        return checked("weight", weight, float, low=-np.inf)
    if not weight or not all(
        isinstance(point, list | tuple) and len(point) == 2 for point in weight
    ):
        raise AgogError(f"a schedule is a list of (transitions, weight) points, not {weight!r}")
    points = [
        [checked("a schedule's time", at, float), checked_weight(float(w))] for at, w in weight
    ]
    if (np.diff([at for at, _ in points]) <= 0).any():
        raise AgogError(f"a schedule's times must increase: {weight!r}")
    return points


def weight_at(weight: Any, transitions: int) -> float:
    """The value of a checked weight, other than None, after this many transitions."""
    if callable(weight):
        return checked("weight", float(weight(transitions)), float, low=-np.inf)
    return (
        float(np.interp(transitions, *np.transpose(weight))) if isinstance(weight, list) else weight
    )
