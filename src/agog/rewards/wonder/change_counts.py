"""The part of wonder's slow model that generalises (ours): how rare each single change is."""

from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import Array, Stateful
from agog.engine.hashing import StateHasher
from agog.rewards.wonder.retries import Retries
from agog.spaces.components import Shape
from agog.steps import Steps
from agog.util.stats import ramp

SLOTS = 2**18  # at most; beyond them, changes share their counts
CLASSES = 16  # of actions, likewise
HALF_LIFE = 1000  # episodes, or retries of rare changes
DOUBTED, TRUSTED = 0.5, 0.7  # of the retried rarity, which came again


class ChangeCounts(Stateful):
    """Counts how often, for each episode, an action sets a component to a value.

    Shuffling a few objects about makes new observations without end, but only of common changes.
    Opening a locked door makes rare ones, in any level. Only an episode's first sights count.
    A real counts only where it flips between 0 and 1. Others always have a rarer value further on,
    which would lure an agent from its goal.
    """

    saved = ("counts", "episodes", "retried", "confirmed")

    def __init__(self, observations: Shape, actions: Shape, hasher: StateHasher) -> None:
        self.hasher = hasher
        self.offsets = Shape(observations.sizes + (2,) * observations.reals).offsets
        self.classes = min(1 + sum(size - 1 for size in actions.sizes), CLASSES)
        self.counts = np.zeros(min(int(self.offsets[-1]) * self.classes, SLOTS), np.float32)
        self.episodes = 0.0
        self.retried, self.confirmed = np.zeros((2, 2))  # within episodes, and across them

    def saved_forms(self) -> dict[str, Any]:
        evidence = dict.fromkeys(("retried", "confirmed"), Array(np.float64, 2, high=np.inf))
        return {"counts": Array(np.float32, len(self.counts), high=np.inf), **evidence}

    @property
    def trust(self) -> float:
        """From 0 to 1. Noise makes rare changes too, but they do not come again on a retry."""
        return ramp(float((self.confirmed / (self.retried + 1)).max()), DOUBTED, TRUSTED)

    def rarity(self, steps: Steps) -> np.ndarray:
        """The mean over a step's changes of √n − 1, for one that is made once in n episodes."""
        trust = self.trust
        return trust * self._walk(steps, counting=False) if trust else np.zeros(steps.valid.shape)

    def learn(self, steps: Steps, retries: Retries) -> None:
        kept = 0.5 ** (np.count_nonzero(steps.done) / HALF_LIFE)
        self.counts *= np.float32(kept)
        self.episodes = kept * self.episodes + np.count_nonzero(steps.first)
        rarity = self._walk(steps, counting=True).flat[retries.earlier]
        weights = rarity * np.array([retries.within, ~retries.within])
        fading = 0.5 ** (np.count_nonzero(weights, axis=1) / HALF_LIFE)
        self.retried = fading * self.retried + weights.sum(1)
        self.confirmed = fading * self.confirmed + weights @ retries.alike

    def _walk(self, steps: Steps, counting: bool) -> np.ndarray:
        obs, next_obs = steps.obs, steps.next_obs
        return _walk(
            (obs.categories, obs.reals, next_obs.categories, next_obs.reals),
            steps.action.categories.sum(2) % self.classes * self.offsets[-1],
            steps.valid & (steps.visits == 0),
            self.hasher.kept,
            self.offsets,
            self.counts,
            self.episodes,
            counting,
        )


@njit(cache=True, nogil=True, fastmath={"nnan", "nsz"}, error_model="numpy")
def _walk(
    arrays: tuple[np.ndarray, ...],
    starts: np.ndarray,
    sights: np.ndarray,
    kept: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    episodes: float,
    counting: bool,
) -> np.ndarray:
    categories, reals, next_categories, next_reals = arrays
    rarity, changes = np.zeros(sights.shape), np.empty(len(kept), np.int64)
    for time, env in np.ndindex(sights.shape):
        if not sights[time, env]:
            continue
        # Each is written, and then kept or overwritten: a branch here would often be mispredicted.
        found, split = 0, categories.shape[2]
        for at in range(split):
            value = next_categories[time, env, at]
            changes[found] = offsets[at] + value
            found += kept[at] & (value != categories[time, env, at])
        for at in range(reals.shape[2]):
            before, after = reals[time, env, at], next_reals[time, env, at]
            changes[found] = offsets[split + at] + (after == 1)
            found += kept[split + at] & (before * after == 0) & (before + after == 1)
        for change in changes[:found]:
            slot = (starts[time, env] + change) & (SLOTS - 1)
            if counts[slot] < episodes:
                rarity[time, env] += (np.sqrt((episodes + 1) / (counts[slot] + 1)) - 1) / found
            counts[slot] += counting
    return rarity
