"""Says when two observations, or two transitions, count as the same."""

from typing import Any

import numpy as np
from numba import njit

from agog.checkpoint import Stateful
from agog.spaces.components import Components, Shape
from agog.steps import Steps
from agog.util.stats import RunningMoments, subsampled

CELLS = 5  # in a deviation of an observation's real component
ACTION_CELLS = 1
CHANGE_CELLS = 0.5  # in one cell of the observation


class StateHasher(Stateful):
    """Hashes the kept components of pooled observations, with reals rounded to cells."""

    saved = ("moments", "action_moments", "kept", "fineness", "action_fineness")

    def __init__(self, observations: Shape, actions: Shape) -> None:
        shape = observations.pooled()
        self.moments = RunningMoments(shape.reals)
        self.action_moments = RunningMoments(actions.reals)
        self.kept: np.ndarray = np.ones(shape.width, bool)
        self.fineness = np.full(shape.reals, 256.0)
        self.action_fineness = np.ones(actions.reals)
        salts = scrambled(np.arange(1, shape.width + actions.width + 1, dtype=np.uint64))
        self.salts, self.action_salts = salts[: shape.width], salts[shape.width :]

    def adapt(self, steps: Steps) -> None:
        """Fit the cells to a block."""
        sample = tuple(subsampled(index, len(self.fineness)) for index in np.nonzero(steps.valid))
        if len(self.fineness):
            self.moments.update(steps.next_obs[sample].pooled().reals)
            _refit(self.fineness, CELLS / self.moments.deviation)
        if len(self.action_fineness):
            self.action_moments.update(steps.action.reals[sample])
            _refit(self.action_fineness, ACTION_CELLS / self.action_moments.deviation)

    def copy_from(self, whole: "StateHasher", components: np.ndarray) -> None:
        """Take over the cells and the mask of these pooled components of a wider observation."""
        reals = components - (len(whole.kept) - len(whole.fineness))
        reals = reals[reals >= 0]
        self.kept[:], self.fineness = whole.kept[components], whole.fineness[reals]
        for name in ("mean", "variance", "deviation"):
            setattr(self.moments, name, getattr(whole.moments, name)[reals])
        self.action_moments, self.action_fineness = whole.action_moments, whole.action_fineness

    def keys(self, observations: Components) -> np.ndarray:
        """Hash [time, env] observations."""
        pooled = observations.pooled()
        return _hash(pooled.categories, pooled.reals, self.fineness, self.salts * self.kept, None)

    def transition_keys(self, steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Hash pooled steps: their ends; their starts and actions; and those with outcomes."""
        obs, action, next_obs = steps.obs, steps.action, steps.next_obs
        return _hash_transitions(
            (obs.categories, obs.reals, next_obs.categories, next_obs.reals),
            self.fineness,
            self.salts * self.kept,
            _hash(action.categories, action.reals, self.action_fineness, self.action_salts, None),
        )


def _refit(fineness: np.ndarray, wanted: np.ndarray) -> None:
    """Move cells only when they are far off, since every move makes known things look new."""
    far = np.abs(np.log2(wanted / fineness)) > 1.25
    fineness[far] = np.exp2(np.round(np.log2(wanted[far])))


@njit(cache=True)
def scrambled(key: Any) -> Any:
    """SplitMix64's finaliser, made odd, since 0 marks an empty slot."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (key ^ (key >> np.uint64(31))) | np.uint64(1)


@njit(inline="always")
def _cell(value: float) -> np.uint64:
    # The shift keeps round values, which are common, away from the edges of cells.
    return np.uint64(np.int64(np.floor(min(max(value + 0.47, -1e18), 1e18))))


@njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
def _hash(
    categories: np.ndarray,
    reals: np.ndarray,
    fineness: np.ndarray,
    salts: np.ndarray,
    origins: np.ndarray | None,
) -> np.ndarray:
    """With `origins`, hash the reals' change from them."""
    real_salts = salts[categories.shape[2] :]
    out = np.empty(categories.shape[:2], np.uint64)
    for time, env in np.ndindex(out.shape):
        total = np.uint64(1)
        for at in range(categories.shape[2]):
            total += np.uint64(categories[time, env, at]) * salts[at]
        for at in range(reals.shape[2]):
            value = reals[time, env, at] - (0.0 if origins is None else origins[time, env, at])
            total += _cell(value * fineness[at]) * real_salts[at]
        out[time, env] = scrambled(total)
    return out


@njit(cache=True, nogil=True)
def _hash_transitions(
    arrays: tuple[np.ndarray, ...], fineness: np.ndarray, salts: np.ndarray, actions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    categories, reals, next_categories, next_reals = arrays
    tries = _hash(categories, reals, fineness, salts, None)
    # Reals are known by their change: where in its cell a step starts should not alter its outcome.
    outcomes = _hash(next_categories, next_reals, fineness * CHANGE_CELLS, salts, reals)
    ends = _hash(next_categories, next_reals, fineness, salts, None)
    for time, env in np.ndindex(ends.shape):  # whole-array arithmetic is slow to compile
        tries[time, env] = scrambled(tries[time, env] + actions[time, env] * np.uint64(3))
        outcomes[time, env] = scrambled(tries[time, env] + outcomes[time, env])
    return ends, tries, outcomes
