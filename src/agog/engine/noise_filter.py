"""Finds the components of an observation that memory cannot compress (ours).

Each transition's outcome is predicted from earlier ones that share something with it. A predictor
saves half the log of its error ratio over a baseline, in bits. A component is left out if it is

- redrawn: under some action, nothing predicts it better than chance (static, a remote control);
- adrift: neither the action nor the situation tells more than its own value does; or
- a clock: the episode's age tells it, whatever the action.
"""

from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import Stateful
from agog.engine.hashing import StateHasher
from agog.spaces.components import Components, Shape
from agog.steps import Steps
from agog.util.sizing import sample_rows
from agog.util.stats import CLIP, RunningMoments

SAMPLE = 1024  # transitions judged in each update
CALM_UPDATES = 4  # once the mask has held for these, every other update is enough
CANDIDATES = 96  # remembered situations compared with each
MIN_SAVING = 0.05  # bits, beyond what luck could save
LUCK = 0.8  # bits, over the root of the number of events
RETURN_SAVING = 0.25  # to come back, since each change of mask makes known things look new
CLOCK_SAVING = 3.0
MIN_EVENTS = np.array([[48], [16]])  # errors seen before each predictor is given up on
MAX_EVENTS = 512  # beyond these, old evidence fades
BINS = 20  # for a real component's own value
CLASSES = 16  # for each component of the action
ELSEWHERE = 64  # steps apart at which two transitions stop sharing a slow drift
OWN, MEMORY = range(2)  # the predictors: a component's own value, and the likest situation
EVENTS, BASELINE, ERROR = range(3)  # a tally, which is [..., 3, component]


class NoiseFilter(Stateful):
    """Keeps the hasher's mask over the components of pooled observations."""

    saved = ("redrawn", "adrift", "timed", "updates", "calm")

    def __init__(
        self, observations: Shape, actions: Shape, hasher: StateHasher, rng: np.random.Generator
    ) -> None:
        self.hasher, self.rng, observations = hasher, rng, observations.pooled()
        self.offsets = Shape(observations.sizes + (BINS,) * observations.reals).offsets
        classes = tuple(min(size, CLASSES) for size in actions.sizes) + (4,) * actions.reals
        self.class_offsets = Shape(classes).offsets
        self.redrawn = np.zeros((self.class_offsets[-1], 2, 3, observations.width), np.float32)
        self.adrift = np.zeros((2, 3, observations.width), np.float32)
        self.timed = np.zeros((3, observations.width), np.float32)
        self.updates = self.calm = 0

    def learn(self, steps: Steps) -> None:
        """Weigh the evidence in a block, and renew the mask."""
        self.updates += 1
        if self.calm >= CALM_UPDATES and self.updates % 2:
            return
        steps = steps.pooled()
        # Whole stretches of a few envs, since an episode's own past predicts it best.
        envs = self.rng.permutation(steps.valid.shape[1])
        column, time = np.nonzero(steps.valid.T[envs])
        rows = sample_rows(len(self.hasher.kept), SAMPLE)
        start = self.rng.integers(max(len(time) - rows, 0) + 1)
        column, time = column[start : start + rows], time[start : start + rows]
        sample = steps[time, envs[column]]
        before, after = (comparable(x, self.hasher.moments) for x in (sample.obs, sample.next_obs))
        actions = comparable(sample.action, self.hasher.action_moments)

        # The action's components take turns to sort the sample into classes.
        turn = self.updates // 2 % (len(self.class_offsets) - 1)
        if turn < sample.action.categories.shape[1]:
            classes = sample.action.categories[:, turn].astype(np.int64) % CLASSES
        else:
            classes = np.digitize(actions[:, turn], (-0.4, 0, 0.4))

        situations = np.concatenate([before.compress(self.hasher.kept, 1), actions], 1)
        place = column * (len(steps.valid) + ELSEWHERE) + time
        likest, likest_elsewhere = _likest(situations, classes, place, classes.max() + 1)
        bins = (before[:, sample.obs.categories.shape[1] :] / CLIP + 0.5) * (BINS - 0.01)
        symbols = np.concatenate([sample.obs.categories, bins.astype(np.int32)], 1)
        symbols += self.offsets[:-1]
        change = after - before
        # In units of the usual change, so that a few wild jumps do not hide many small, sure steps.
        zoom = 1 / np.clip(2 * _usual_size(change[:: len(change) // 128 | 1]), 1e-4, 1)
        change *= zoom
        after *= zoom
        by_class = np.full((classes.max() + 1, symbols.max() + 1), np.float32(np.nan))
        own, other = _changes_from_same_value(change, symbols, classes, by_class)
        chance = _squared(after - after[self._strangers(classes)])

        redrawn = self.redrawn[self.class_offsets[turn] : self.class_offsets[turn + 1]]
        _tally_redrawn(redrawn, classes, chance, change, own, after, likest)
        _tally_adrift(self.adrift, change, own, other, symbols, likest_elsewhere)
        _tally_timed(self.timed, classes, chance, after, np.unique(sample.age, False, True)[1])
        self._decide()

    def _strangers(self, classes: np.ndarray) -> np.ndarray:
        """For each row, a random one of its class."""
        order = np.lexsort((self.rng.random(len(classes)), classes))
        strangers = np.empty_like(order)
        strangers[np.argsort(classes, kind="stable")] = order
        return strangers

    def _decide(self) -> None:
        for tally in (self.redrawn, self.adrift, self.timed):
            tally *= MAX_EVENTS / np.maximum(tally[..., [EVENTS], :], MAX_EVENTS)
        needed = np.where(self.hasher.kept, MIN_SAVING, RETURN_SAVING)
        signal = ~_saves_nothing(self.redrawn, needed).all(1).any(0)
        if np.count_nonzero(self.hasher.kept & ~signal) > np.count_nonzero(
            self.hasher.kept & signal
        ):
            self.adrift[MEMORY] = 0  # its likest situations were those with the likest noise
        clock = (self.timed[EVENTS] >= MIN_EVENTS[OWN]) & (_bits_saved(self.timed) > CLOCK_SAVING)
        driven = signal & ~_saves_nothing(self.adrift, needed).all(0) & ~clock
        # Where nothing that moves answers to the agent within a step, slow effects are all we have.
        kept = driven if self.adrift[OWN, EVENTS, driven].any() else signal
        self.calm = (self.calm + 1) * bool(np.mean(kept != self.hasher.kept) < 0.01)
        self.hasher.kept[:] = kept


def comparable(batch: Components, moments: RunningMoments) -> np.ndarray:
    """Scale so that unequal categories, and reals two deviations apart, differ by 1 or more."""
    return np.concatenate([batch.categories, moments.standardise(batch.reals) / 2], 1, dtype="f")


def apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between rows of `comparable` values: about how many components differ."""
    return _squared(first - second).sum(1)


def _usual_size(values: np.ndarray) -> np.ndarray:
    """Each column's geometric mean size, zeros aside; 1 if all are zero."""
    moved = values != 0
    return np.exp(np.log(np.abs(values) + ~moved).sum(0) / np.maximum(moved.sum(0), 1), dtype="f")


def _bits_saved(tally: np.ndarray) -> np.ndarray:
    rounding = 1e-9 * tally[..., EVENTS, :] + 1e-30
    return 0.5 * np.log2((tally[..., BASELINE, :] + rounding) / (tally[..., ERROR, :] + rounding))


def _saves_nothing(tally: np.ndarray, needed: np.ndarray) -> np.ndarray:
    events = tally[..., EVENTS, :]
    return (events >= MIN_EVENTS) & (_bits_saved(tally) < needed + LUCK / np.sqrt(events + 1))


@njit(cache=True, nogil=True, inline="always")
def _squared(difference: np.ndarray) -> np.ndarray:
    return np.minimum(difference * difference, np.float32(1))


@njit(cache=True, nogil=True, fastmath=True)
def _likest(
    situations: np.ndarray, classes: np.ndarray, place: np.ndarray, kinds: int
) -> np.ndarray:
    """Each row's likest earlier row of its class, [from anywhere or from elsewhere, row].

    Only a class's closest third of matches count as memories; the others are -1.
    """
    partners = np.full((2, len(classes)), -1)
    for kind in range(kinds):
        rows = np.flatnonzero(classes == kind)
        gaps = np.full((2, len(rows)), np.float32(1e30))
        for rank, row in enumerate(rows):
            for other in rows[max(0, rank - CANDIDATES) : rank]:
                gap = np.float32(0)
                for at in range(situations.shape[1]):
                    difference = situations[row, at] - situations[other, at]
                    gap += min(difference * difference, np.float32(1))
                for source in range(1 + (place[row] - place[other] >= ELSEWHERE)):
                    if gap <= gaps[source, rank]:
                        gaps[source, rank], partners[source, row] = gap, other
        for source, rank in np.ndindex(gaps.shape):
            closer = as_close = 0
            for gap in gaps[source]:
                closer += gap < gaps[source, rank]
                as_close += gap <= gaps[source, rank]
            if closer and 3 * as_close > len(rows):
                partners[source, rows[rank]] = -1
    return partners


@njit(cache=True, nogil=True)
def _changes_from_same_value(
    change: np.ndarray, symbols: np.ndarray, classes: np.ndarray, by_class: np.ndarray
) -> np.ndarray:
    """How each component last changed from this value, under [this class, another]; or NaN."""
    found = np.empty((2, *change.shape), np.float32)
    # The latest change from each value, and the latest before it under another class.
    latest, earlier = by_class[0].copy(), by_class[0].copy()
    latest_class = np.full(len(latest), -1)
    for row, kind in enumerate(classes):
        for at in range(change.shape[1]):
            symbol = np.uint32(symbols[row, at])
            if latest_class[symbol] != kind:
                earlier[symbol] = latest[symbol]
            found[0, row, at], found[1, row, at] = by_class[kind, symbol], earlier[symbol]
            by_class[kind, symbol] = latest[symbol] = change[row, at]
            latest_class[symbol] = kind
    return found


@njit(inline="always")
def _add(tally: np.ndarray, at: int, event: bool, baseline: Any, miss: Any) -> None:
    tally[EVENTS, at] += event
    tally[BASELINE, at] += baseline
    tally[ERROR, at] += min(miss * miss, np.float32(1))


@njit(cache=True, nogil=True)
def _tally_redrawn(
    tallies: np.ndarray,
    classes: np.ndarray,
    chance: np.ndarray,
    change: np.ndarray,
    own: np.ndarray,
    after: np.ndarray,
    likest: np.ndarray,
) -> None:
    for row, kind in enumerate(classes):
        by_own, by_memory, partner = tallies[kind, OWN], tallies[kind, MEMORY], likest[row]
        for at, baseline in enumerate(chance[row]):
            if not np.isnan(own[row, at]):
                _add(by_own, at, baseline > 0, baseline, change[row, at] - own[row, at])
            if partner >= 0:
                _add(by_memory, at, baseline > 0, baseline, after[row, at] - after[partner, at])


@njit(cache=True, nogil=True)
def _tally_adrift(
    tallies: np.ndarray,
    change: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    symbols: np.ndarray,
    likest: np.ndarray,
) -> None:
    by_own, by_memory = tallies[OWN], tallies[MEMORY]
    for row, partner in enumerate(likest):
        for at, moved in enumerate(change[row]):
            if np.isnan(other[row, at]):
                continue
            baseline = min((moved - other[row, at]) ** 2, np.float32(1))
            if not np.isnan(own[row, at]):
                _add(by_own, at, moved != 0, baseline, moved - own[row, at])
            if partner >= 0 and symbols[partner, at] == symbols[row, at]:
                _add(by_memory, at, moved != 0, baseline, moved - change[partner, at])


@njit(cache=True, nogil=True)
def _tally_timed(
    tally: np.ndarray, classes: np.ndarray, chance: np.ndarray, after: np.ndarray, ages: np.ndarray
) -> None:
    peers = np.full(len(ages), -1)
    for row, age in enumerate(ages):
        peer, peers[age] = peers[age], row
        if peer >= 0 and classes[peer] != classes[row]:
            for at, baseline in enumerate(chance[row]):
                _add(tally, at, baseline > 0, baseline, after[row, at] - after[peer, at])
