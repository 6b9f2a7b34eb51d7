"""A punch line that a quickly learned rule explains scores; a random or retold one does not.

The account of jokes is Schmidhuber's. The jokes and the targets are ours: each set-up gives some
animals absurd cries, and its ending surprises anyone who has not just learned them.
"""

from pydoc_data.topics import topics

import numpy as np

from agog.experiments import Outcome, Result, at_least, at_most, reported
from agog.selection.observer import Observer
from agog.util.plots import Chart, Series

ANIMALS = ("cat", "cow", "dog", "duck", "frog", "goat", "hen", "horse", "owl", "pig")
LETTERS = list("abcdefghijklmnopqrstuvwxyz")


def joke(rng: np.random.Generator) -> tuple[str, str, str]:
    """Return a set-up, the ending that its rule gives, and a random ending of the same kind."""
    animals = rng.choice(ANIMALS, 3, replace=False)
    cries = ["".join(rng.choice(LETTERS, 12)) for _ in range(4)]
    rules = [f"The {animal} says {cry}. " for animal, cry in zip(animals, cries, strict=False)]
    caller = rng.integers(len(animals))
    setup = f"{''.join(rules)}At last the vet has a word for the {animals[caller]}: he says "
    return setup, cries[caller], cries[-1]


def ending_bits(observer: Observer, setup: str, ending: str) -> tuple[float, float]:
    """Return the ending's surprise, and the bits of it that learning from the set-up saves."""
    before, after = (bits[len(setup) :].sum() for bits in observer.trial(setup + ending))
    return float(before), float(before - after)


def run(seed: int = 0, full: bool = False) -> Outcome:
    rng, listener = np.random.default_rng(seed), Observer()
    for name in sorted(topics)[: None if full else 20]:
        listener.learn(topics[name])  # English, so that only the cries are strange
    figures = []
    for _ in range(200 if full else 50):
        setup, ending, random_ending = joke(rng)
        first, random = (ending_bits(listener, setup, end) for end in (ending, random_ending))
        told = Observer(listener.model.snapshot())
        told.learn(setup + ending)
        figures.append([first, random, ending_bits(told, setup, ending)])
    surprise, saved = np.mean(figures, 0).T
    least = float(np.min(figures, 0)[0, 1])
    results = [
        reported("surprise of the punch line, in bits", surprise[0]),
        reported("surprise of a random ending", surprise[1]),
        Result("bits saved on the punch line, on average", saved[0], "> 0", saved[0] > 0),
        at_least("the same, for the worst joke", least, 0),
        at_most("bits saved on a random ending, on average", saved[1], 0),
        at_most("bits saved on a retelling / on the first telling", saved[2] / saved[0], 0.1),
    ]
    names = ["punch line", "random ending", "retelling"]
    series = [Series("surprise", names, surprise), Series("saved", names, saved)]
    return Outcome(results, [Chart("The ending of a joke", "", "bits", series, kind="bar")])
