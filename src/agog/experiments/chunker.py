"""A chunker bridges a lag of 20 steps with gradients cut after 3, and a plain net does not (1992).

The stream is made of blocks: a or x, then b1 to b20, then a label that tells which began the
block. The paper's label is a separate output; ours is the next symbol, predicted like any other.
"""

import numpy as np

from agog.experiments import Outcome, at_least, at_most, reported
from agog.experiments._curves import median_curve
from agog.models.chunker import Chunker
from agog.util.plots import Chart

LAG, RUNS = 20, 17
SYMBOLS, BLOCK = LAG + 4, LAG + 2
EARLY, LATE, EVERY = 5_000, 35_000, 500  # in blocks
SOLVED = 0.99


def blocks(count: int, rng: np.random.Generator) -> np.ndarray:
    """Symbols 0 and 1 begin a block, and 2 and 3 are their labels."""
    stream = np.tile(np.arange(3, 3 + BLOCK), (count, 1))
    stream[:, 0] = rng.integers(2, size=count)
    stream[:, -1] = 2 + stream[:, 0]
    return stream.ravel()


def accuracies(model: Chunker, rng: np.random.Generator) -> np.ndarray:
    """Return the labels' accuracy, each before it was learned, in each stretch until solved."""
    curve = np.full(LATE // EVERY, np.nan)
    for stretch in range(len(curve)):
        stream = blocks(EVERY, rng)
        guesses = model.follow(stream).probabilities[BLOCK - 1 :: BLOCK].argmax(1)
        curve[stretch:] = np.mean(guesses == stream[BLOCK - 1 :: BLOCK])
        if curve[stretch] >= SOLVED:
            break
    return curve


def run(seed: int = 0, full: bool = False) -> Outcome:
    rng = np.random.default_rng(seed)
    chunkers = [Chunker(SYMBOLS, rng) for _ in range(RUNS)]
    chunked = np.array([accuracies(model, rng) for model in chunkers])
    plain = np.array([accuracies(Chunker(SYMBOLS, rng, levels=1), rng) for _ in range(RUNS)])

    stream = blocks(EVERY, rng)
    positions, symbols = chunkers[0].surprises(stream)
    wrong = np.count_nonzero(chunkers[0].rebuild(len(stream), positions, symbols) != stream)
    solved = (chunked >= SOLVED).sum(0)
    results = [
        at_least("runs solved within 5,000 blocks", solved[EARLY // EVERY - 1], 9, "13 of 17"),
        at_least("runs solved within 35,000 blocks", solved[-1], 15, "17 of 17"),
        at_least("plain nets that stay under 60%", (plain.max(1) < 0.6).sum(), 9, "no progress"),
        at_most("wrong symbols when rebuilt from the surprises", int(wrong), 0),
        reported("surprises in a block of 22", len(positions) / EVERY),
    ]
    x = np.arange(EVERY, LATE + 1, EVERY)
    series = [median_curve("chunker", x, chunked), median_curve("plain net", x, plain)]
    return Outcome(results, [Chart("Labels", "blocks", "accuracy", series, log_x=True)])
