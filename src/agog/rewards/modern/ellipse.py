"""Novelty as the distance outside the ellipse of this episode's codes."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from agog.encoders.fitting import Training
from agog.rewards.modern.parts import Episodic, OnInverseFeatures
from agog.settings import setting
from agog.steps import Steps


class E3B(Episodic, OnInverseFeatures):
    """Elliptical episodic bonus (Henaff et al., 2022): r = φᵀ(ridge·I + Σ φφᵀ)⁻¹φ, at φ(s′).

    As in its authors' code, an episode's first step joins the ellipse but is not paid.
    """

    @dataclass(frozen=True)
    class Settings(Training):
        ridge: float = setting(0.1, low=1e-6)

    def new_memory(self, num_envs: int) -> np.ndarray:
        return np.zeros((num_envs, self.settings.width + 1, self.settings.width), np.float32)

    def score(self, steps: Steps, memory: np.ndarray) -> np.ndarray:
        codes = self.features.encode(steps.next_obs)
        intrinsic = _leverage(memory, codes, steps.valid, steps.first, self.settings.ridge)
        return np.where(steps.first, 0, intrinsic)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _leverage(
    factors: np.ndarray, codes: np.ndarray, valid: np.ndarray, first: np.ndarray, ridge: float
) -> np.ndarray:
    """Each env holds its matrix as UᵀDU: the rows of U without their ones, and last the diagonal D.

    Adding φφᵀ multiplies the determinant by 1 + r, so one sweep both updates and scores. The paper
    updates the inverse, which takes twice the work and can round its way to a negative bonus.
    """
    width = np.uint64(codes.shape[2])  # unsigned indices let the loops be vectorised
    intrinsic = np.zeros(valid.shape)
    one, two = np.empty(width, np.float32), np.empty(width, np.float32)
    for env in range(valid.shape[1]):
        upper, diagonal = factors[env], factors[env, -1]
        times, done = np.flatnonzero(valid[:, env]), 0
        while done < len(times):
            # A sweep takes in two steps of an episode. A second code of zeros changes nothing.
            time, later = times[done], times[min(done + 1, len(times) - 1)]
            paired = later > time and not first[later, env]
            if first[time, env]:
                upper[:], diagonal[:] = 0, ridge
            for at in range(width):
                one[at], two[at] = codes[time, env, at], codes[later, env, at] * np.float32(paired)
            growth_one = growth_two = 1.0
            for row in range(width):
                a, b, one[row], two[row] = one[row], two[row], 0, 0
                growth_one, entry, share_one = _pivot(growth_one, diagonal[row], a)
                growth_two, diagonal[row], share_two = _pivot(growth_two, entry, b)
                for at in range(row & ~np.uint64(15), width):  # whole vectors; the extras are 0
                    rest_one = one[at] - a * upper[row, at]
                    value = upper[row, at] + share_one * rest_one
                    rest_two = two[at] - b * value
                    one[at], two[at] = rest_one, rest_two
                    upper[row, at] = value + share_two * rest_two
            intrinsic[time, env] = growth_one - 1
            if paired:
                intrinsic[later, env] = growth_two - 1
            done += 1 + paired
    return intrinsic


@njit(inline="always")
def _pivot(growth: float, entry: float, part: float) -> tuple[float, float, np.float32]:
    """Return the determinant's growth so far, D's new entry, and the step of U's row."""
    grown = entry * growth + part * part
    return grown / entry, grown / growth, np.float32(part / grown)
