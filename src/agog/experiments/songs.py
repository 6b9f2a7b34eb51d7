"""Which song next: neither the overplayed one nor the random one (Schmidhuber, 2009).

The claim is the paper's. The listener, the songs and so the exact figures are ours.
"""

from typing import Any

import numpy as np

from agog.experiments import Outcome, at_most, near, reported
from agog.models.base import Categorical, Model
from agog.models.context_tree import ContextTree
from agog.selection.observer import Observer
from agog.util.plots import Chart, Series

NOTES, LENGTH, HEARINGS = 4, 64, 10


class Listener(Model[np.ndarray]):
    """Counts what follows each two notes, from ½. A song's first two notes are only context."""

    saved = ("counts",)

    def __init__(self) -> None:
        self.counts = np.full((NOTES,) * 3, 0.5)

    def distribution(self, data: np.ndarray, state: Any = None) -> tuple[Categorical, None]:
        counts = np.concatenate([np.ones((2, NOTES)), self.counts[data[:-2], data[1:-1]]])
        return Categorical(counts / counts.sum(1, keepdims=True)), None

    def learn(self, data: np.ndarray) -> None:
        np.add.at(self.counts, (data[:-2], data[1:-1], data[2:]), 1)


def song(motif: str) -> np.ndarray:
    return np.resize([int(note) for note in motif], LENGTH)


def run(seed: int = 0, full: bool = False) -> Outcome:
    observer, familiar, new = Observer(Listener()), song("0123"), song("00211332")
    for _ in range(HEARINGS):
        observer.learn(familiar)
    overplayed = observer.interestingness(familiar)
    random_songs = np.random.default_rng(seed).integers(
        NOTES, size=(10_000 if full else 1000, LENGTH)
    )
    random = float(np.mean([observer.interestingness(notes) for notes in random_songs]))
    flattered = float(np.mean([_saved_on_itself(observer, notes) for notes in random_songs]))
    interest = [observer.interestingness(new)]
    for _ in range(HEARINGS):
        observer.learn(new)
        interest.append(observer.interestingness(new))
    steady, alternating = (ContextTree(2, 0).code(song(m)[:8]).sum() for m in ("0", "01"))
    results = [
        near("bits saved: the familiar song", overplayed, 0.02, 0.005),
        near("bits saved: a new song with a pattern", interest[0], 46.95, 0.005),
        near("bits saved: the same, after ten hearings", interest[-1], 0.04, 0.005),
        at_most("bits saved: random songs, on average", random, 0),
        reported("the same, wrongly scored on the notes just learned", flattered),
        near("bits to code 00000000", steady, 2.348, 0.0005),
        near("bits to code 01010101", alternating, 9.871, 0.0005),
    ]
    series = [Series("a new song", np.arange(HEARINGS + 1), np.array(interest))]
    return Outcome(
        results, [Chart("A song wears out", "hearings", "bits saved", series, log_y=True)]
    )


def _saved_on_itself(observer: Observer, notes: np.ndarray) -> float:
    pupil = Observer(observer.model.snapshot())
    pupil.learn(notes)
    return pupil.beauty(notes) - observer.beauty(notes)
