"""The digits nearest an observer's prototype cost the fewest bits, and two observers disagree.

The claim is Schmidhuber's (2009), and the test is ours. The observer is the embedded byte model,
which is given no prototype: that is the mean of the digits it has seen, and only we compute it.
"""

import numpy as np

from agog.experiments import Outcome, at_least, at_most, reported
from agog.experiments._pools import handwritten_digits
from agog.selection.observer import Observer
from agog.util.plots import Chart, Series

GREYS = 3


def run(seed: int = 0, full: bool = False) -> Outcome:
    images, labels = handwritten_digits()
    pixels = (images * GREYS // 17).astype(np.uint8)
    seen = np.random.default_rng(seed).random(len(labels)) < 0.5
    fresh, kinds = pixels[~seen], labels[~seen]
    bits, distances = np.empty((2, 10, len(fresh)))
    for digit in range(10):  # each observer has only ever seen one digit
        observer, past = Observer(), pixels[seen & (labels == digit)]
        for image in past:
            observer.learn(_rows(image))
        bits[digit] = [-observer.beauty(_rows(image)) for image in fresh]
        distances[digit] = np.linalg.norm(fresh - past.mean(0), axis=1)

    own = [kinds == digit for digit in range(10)]
    within = [_rank_correlation(bits[d, own[d]], distances[d, own[d]]) for d in range(10)]
    overall = [*map(_rank_correlation, bits, distances)]
    loyal = np.mean(kinds[bits.argsort(1)[:, :20]] == np.arange(10)[:, None])
    pairs = [(one, other, own[one] | own[other]) for one in range(10) for other in range(one)]
    agreement = [_rank_correlation(bits[a, shown], bits[b, shown]) for a, b, shown in pairs]
    results = [
        at_least(
            "bits against distance from the prototype: rank correlation",
            float(np.mean(overall)),
            0.5,
        ),
        at_least("the same, among the observer's own digit", float(np.mean(within)), 0.5),
        reported("the same, for the worst observer", min(within)),
        at_least("share of an observer's 20 favourites that are its own digit", loyal, 0.9),
        at_most(
            "two observers on their two digits: rank correlation", float(np.mean(agreement)), 0
        ),
    ]
    names = {0: "has seen zeros", 1: "has seen ones"}
    nearness = [Series(name, distances[d, own[d]], bits[d, own[d]]) for d, name in names.items()]
    tastes = [Series(f"a {d}", bits[0, own[d]], bits[1, own[d]]) for d in names]
    charts = [
        Chart("Near the prototype is cheap", "distance", "bits", nearness, kind="scatter"),
        Chart("Two tastes", "bits, after zeros", "bits, after ones", tastes, kind="scatter"),
    ]
    return Outcome(results, charts)


def _rows(image: np.ndarray) -> np.ndarray:
    """Give each row its own letters, since a model of bytes does not know where it is."""
    return image + GREYS * np.arange(8, dtype=np.uint8).repeat(8)


def _rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.corrcoef(one.argsort().argsort(), other.argsort().argsort())[0, 1])
