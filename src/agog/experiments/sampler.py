"""Training on a pool that is half junk: the curious sampler against uniform, loss and an oracle.

One seed of the digits; in full, the median of five seeds, and Python's library as text too.
"""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import BatchSampler, RandomSampler

from agog.experiments import Outcome, Result, at_least, at_most, reported
from agog.experiments._pools import Pool, digits, library
from agog.selection.progress import SourceProgress
from agog.selection.sampler import CuriousSampler
from agog.util.plots import Chart, Series

BATCH = 32
CHECKS = 16  # of the held-out loss, in each run
GRAINS = ("sources", "examples")


class Curve(NamedTuple):
    seconds: np.ndarray  # of processor time, for sampling, training and scoring
    bits: np.ndarray  # held-out loss


class _ByLoss(SourceProgress):
    """The rival: draws in proportion to recent loss."""

    def shares(self) -> np.ndarray:
        weights = np.nan_to_num(self.recent()[0], nan=10.0) * self.sizes
        return weights / weights.sum()


def run(seed: int = 0, full: bool = False) -> Outcome:
    torch.set_num_threads(1)  # processor time must not count idle threads
    results, charts = [], []
    for make in (digits, library) if full else (digits,):
        trials = [compare(make, seed + offset) for offset in range(5 if full else 1)]
        for grain in GRAINS:
            results += _results(f"{make.__name__}, by {grain}", grain, trials)
        series = [
            Series(name, np.arange(1, CHECKS + 1) / CHECKS, _median([t[name].bits for t in trials]))
            for name in trials[0]
            if not name.startswith("clean")
        ]
        charts.append(Chart(make.__name__, "share of training", "held-out bits", series))
    return Outcome(results, charts)


def compare(make: Callable[[np.random.Generator, bool], Pool], seed: int) -> dict[str, Curve]:
    """Train one network, from the same start, with every way of choosing."""
    dirty, clean = (make(np.random.default_rng(seed), spoiled) for spoiled in (True, False))
    everything = np.arange(len(dirty.sources))
    curves = {
        "clean uniform": train(clean, _Uniform(everything, seed), seed),
        "oracle": train(dirty, _Uniform(everything[dirty.sources % 2 == 0], seed), seed),
        "uniform": train(dirty, _Uniform(everything, seed), seed),
    }
    for grain, sources in zip(GRAINS, (dirty.sources, None), strict=True):
        for name, pool in ("curious", dirty), ("loss", dirty), ("clean curious", clean):
            sampler = CuriousSampler(everything, sources, seed=seed)
            if name == "loss":
                sampler.progress = _ByLoss(sampler.sizes)
            curves[f"{name}, {grain}"] = train(pool, sampler, seed)
    return curves


def train(pool: Pool, sampler: Any, seed: int) -> Curve:
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = pool.network()
    optimiser = torch.optim.Adam(network.parameters(), pool.learning_rate, fused=True)
    steps = pool.epochs * len(pool.sources) // BATCH
    batches = (batch for _ in range(steps) for batch in BatchSampler(sampler, BATCH, False))
    seconds, bits = [], []
    for _ in range(CHECKS):
        start = time.process_time()
        for _ in range(steps // CHECKS):
            batch = torch.tensor(next(batches))
            losses = _losses(network, pool.inputs[batch], pool.targets[batch])
            sampler.update(losses)
            optimiser.zero_grad()
            losses.mean().backward()
            optimiser.step()
        seconds.append(time.process_time() - start)
        with torch.no_grad():
            bits.append(_losses(network, *pool.held_out).mean().item() / math.log(2))
    return Curve(np.cumsum(seconds), np.array(bits))


class _Uniform:
    """Shuffles these examples in each epoch, as a DataLoader does."""

    def __init__(self, examples: np.ndarray, seed: int) -> None:
        self.examples = examples.tolist()
        self.order = RandomSampler(self.examples, generator=torch.Generator().manual_seed(seed))

    def __iter__(self) -> Any:
        return (self.examples[at] for at in self.order)

    def update(self, losses: Tensor) -> None:
        pass


def _losses(network: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
    logits = network(inputs).flatten(0, -2)
    each = nn.functional.cross_entropy(logits, targets.flatten(), reduction="none")
    return each.view(len(targets), -1).mean(1)


def _results(title: str, grain: str, trials: list[dict[str, Curve]]) -> list[Result]:
    def final(name: str) -> np.ndarray:
        return np.array([trial[name].bits[-1] for trial in trials])

    def catch_up(trial: dict[str, Curve]) -> float:
        ours, uniform = trial[f"curious, {grain}"], trial["uniform"]
        reached = ours.seconds[ours.bits <= uniform.bits[-1]]
        return (reached[0] if len(reached) else math.inf) / uniform.seconds[-1]

    uniform, curious = final("uniform"), final(f"curious, {grain}")
    gains = (uniform - curious) / (uniform - final("oracle"))
    against_loss = curious / final(f"loss, {grain}")
    on_clean = final(f"clean curious, {grain}") / final("clean uniform")
    return [
        at_least(f"{title}: share of the oracle's gain", _median(gains), 0.7),
        reported(f"{title}: the same, worst seed", float(gains.min())),
        at_most(f"{title}: time to uniform's loss / its", _median([*map(catch_up, trials)]), 1),
        at_most(f"{title}: loss / choosing by loss's", _median(against_loss), 1),
        at_most(f"{title}: clean pool, loss / uniform's", _median(on_clean), 1),
        reported(f"{title}: the same, worst seed on the clean pool", float(on_clean.max())),
    ]


def _median(values: Any) -> Any:
    return np.median(values, 0).tolist()
