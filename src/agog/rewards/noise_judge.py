"""Finds the components of an observation that memory cannot compress (ours).

Each transition's outcome is predicted from earlier ones that share something with it. A predictor
saves half the log of its error ratio over another, in bits. A component is left out if it is

- redrawn: under some action, nothing predicts it better than chance (static, a remote control); or
- autonomous: its own value or the episode's age predicts it as well as the action and the rest of
  the situation do (drift, a clock).
"""

import numpy as np
from numba import njit

from agog.checkpoint import Stateful
from agog.components import Components, Shape
from agog.stats import CLIP, RunningMoments
from agog.steps import Steps

SAMPLE = 1024  # transitions judged in each update
CANDIDATES = 96  # remembered situations compared with each
MIN_SAVING = 0.1  # bits
MIN_EVENTS = 48  # errors seen before a component can be left out
MAX_EVENTS = 512  # beyond these, old evidence fades
CLOCK_ERROR = 0.01  # of chance
BINS = 20  # for a real component's own value
CLASSES = 16  # for each component of the action
ELSEWHERE = 64  # steps apart at which two transitions stop sharing a slow drift
EVENTS, BASELINE, OWN, MEMORY = range(4)  # the rows of a tally


class NoiseJudge(Stateful):
    """Keeps a mask over the components of observations without images."""

    saved = ("moments", "action_moments", "redrawn", "autonomous", "timed", "kept", "updates")

    def __init__(self, observations: Shape, actions: Shape, rng: np.random.Generator) -> None:
        self.rng = rng
        self.moments = RunningMoments(observations.reals)
        self.action_moments = RunningMoments(actions.reals)
        self.offsets = Shape(observations.sizes + (BINS,) * observations.reals).offsets
        classes = tuple(min(size, CLASSES) for size in actions.sizes) + (4,) * actions.reals
        self.class_offsets = Shape(classes).offsets
        self.redrawn = np.zeros((self.class_offsets[-1], 4, observations.width))
        self.autonomous = np.zeros((4, observations.width))
        self.timed = np.zeros((4, observations.width))
        self.kept: np.ndarray = np.ones(observations.width, bool)
        self.updates = 0

    def learn(self, steps: Steps) -> None:
        """Weigh the evidence in a block, and renew `kept`."""
        # Whole stretches of a few envs, since an episode's own past predicts it best.
        envs = self.rng.permutation(steps.valid.shape[1])
        column, time = np.nonzero(steps.valid.T[envs])
        sample = steps[time[:SAMPLE], envs[column[:SAMPLE]]]
        place = (column * (len(steps.valid) + ELSEWHERE) + time)[:SAMPLE]
        self.moments.update(sample.next_obs.reals)
        self.action_moments.update(sample.action.reals)
        before, after = _values(sample.obs, self.moments), _values(sample.next_obs, self.moments)

        # The action's components take turns to sort the sample into classes.
        turn = self.updates % (len(self.class_offsets) - 1)
        self.updates += 1
        tallies = self.redrawn[self.class_offsets[turn] : self.class_offsets[turn + 1]]
        actions = _values(sample.action, self.action_moments)
        if turn < sample.action.categories.shape[1]:
            classes = sample.action.categories[:, turn].astype(np.int64) % CLASSES
        else:
            classes = np.digitize(actions[:, turn], (-0.4, 0, 0.4))

        split = sample.obs.categories.shape[1]
        bins = (before[:, split:] / CLIP + 0.5) * (BINS - 0.01)
        symbols = np.concatenate([sample.obs.categories, bins.astype(np.int32)], 1)
        situations = np.concatenate([before[:, self.kept], actions], 1)
        partners = _nearest(np.ascontiguousarray(situations), classes, place)
        _tally(
            before,
            after,
            symbols + self.offsets[:-1],
            classes,
            np.unique(sample.age, return_inverse=True)[1],
            partners,
            tallies,
            self.autonomous,
            self.timed,
        )
        self._decide()

    def _decide(self) -> None:
        for tally in (self.redrawn, self.autonomous, self.timed):
            tally *= MAX_EVENTS / np.maximum(tally[..., [EVENTS], :], MAX_EVENTS)
        signal = ~_saves_nothing(self.redrawn).any(0)
        clock = _decisive(self.timed) & (self.timed[OWN] < CLOCK_ERROR * self.timed[BASELINE])
        driven = signal & ~_saves_nothing(self.autonomous) & ~clock
        # Where nothing that moves answers to the agent within a step, slow effects are all we have.
        self.kept = driven if self.autonomous[EVENTS, driven].any() else signal


def _decisive(tally: np.ndarray) -> np.ndarray:
    return tally[..., EVENTS, :] >= MIN_EVENTS


def _saves_nothing(tally: np.ndarray) -> np.ndarray:
    rounding = 1e-9 * tally[..., EVENTS, :] + 1e-30
    best = np.minimum(tally[..., OWN, :], tally[..., MEMORY, :])
    bits = 0.5 * np.log2((tally[..., BASELINE, :] + rounding) / (best + rounding))
    return _decisive(tally) & (bits < MIN_SAVING)


def _values(batch: Components, moments: RunningMoments) -> np.ndarray:
    """Scale so that `_error` is 1 for unequal categories, and for reals two deviations apart."""
    return np.concatenate([batch.categories, moments.standardise(batch.reals) / 2], 1, dtype="f")


@njit(inline="always")
def _error(difference: np.float32) -> np.float32:
    return min(difference * difference, np.float32(1))


@njit(cache=True, nogil=True, fastmath=True)
def _nearest(situations: np.ndarray, classes: np.ndarray, place: np.ndarray) -> np.ndarray:
    """For each row, the likest earlier one of its class: from anywhere, and from elsewhere."""
    order = np.argsort(classes, kind="mergesort")
    partners = np.full((len(order), 2), -1)
    for rank, row in enumerate(order):
        anywhere = elsewhere = np.float32(1e30)
        for other in order[max(0, rank - CANDIDATES) : rank]:
            if classes[other] != classes[row]:
                continue
            distance = np.float32(0)
            for at in range(situations.shape[1]):
                distance += _error(situations[row, at] - situations[other, at])
            if distance <= anywhere:
                anywhere, partners[row, 0] = distance, other
            if distance <= elsewhere and place[row] - place[other] >= ELSEWHERE:
                elsewhere, partners[row, 1] = distance, other
    return partners


@njit(cache=True, nogil=True)
def _tally(
    before: np.ndarray,
    after: np.ndarray,
    symbols: np.ndarray,
    classes: np.ndarray,
    ages: np.ndarray,
    partners: np.ndarray,
    redrawn: np.ndarray,
    autonomous: np.ndarray,
    timed: np.ndarray,
) -> None:
    """Add up each predictor's errors. One that has no match is charged its baseline's error."""
    change = after - before
    by_value = np.full(symbols.max() + 1, np.nan, np.float32)
    by_value_and_class = np.full((len(redrawn), len(by_value)), np.nan, np.float32)
    by_age = np.full(ages.max() + 1, -1)
    for row in range(len(before)):
        kind, peer = classes[row], by_age[ages[row]]
        by_age[ages[row]] = row
        stranger = (row * 7919 + 13) % len(before)
        while classes[stranger] != kind:
            stranger = (stranger + 1) % len(before)
        near, far = partners[row]
        for at in range(before.shape[1]):
            symbol, moved, outcome = symbols[row, at], change[row, at], after[row, at]
            usual, usual_in_class = by_value[symbol], by_value_and_class[kind, symbol]
            by_value[symbol] = by_value_and_class[kind, symbol] = moved

            chance = _error(outcome - after[stranger, at])
            own = chance if np.isnan(usual_in_class) else _error(moved - usual_in_class)
            redrawn[kind, EVENTS, at] += chance > 0
            redrawn[kind, BASELINE, at] += chance
            redrawn[kind, OWN, at] += own
            redrawn[kind, MEMORY, at] += chance if near < 0 else _error(outcome - after[near, at])

            if peer >= 0:
                timed[EVENTS, at] += chance > 0
                timed[BASELINE, at] += chance
                timed[OWN, at] += _error(outcome - after[peer, at])

            if not np.isnan(usual):
                alone = _error(moved - usual)
                own = alone if np.isnan(usual_in_class) else own
                matched = far >= 0 and symbols[far, at] == symbol
                autonomous[EVENTS, at] += moved != 0
                autonomous[BASELINE, at] += alone
                autonomous[OWN, at] += own
                autonomous[MEMORY, at] += _error(moved - change[far, at]) if matched else own
