"""Novelty as the distance outside the ellipse of this episode's codes."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from agog.encoders.fitting import Training
from agog.rewards.modern.parts import Episodic, OnInverseFeatures
from agog.settings import setting
from agog.steps import Steps


class E3B(Episodic, OnInverseFeatures):
    """Elliptical episodic bonus (Henaff et al., 2022): r = φᵀ(ridge·I + Σ φφᵀ)⁻¹φ, at φ(s′)."""

    @dataclass(frozen=True)
    class Settings(Training):
        ridge: float = setting(0.1, low=1e-6)

    def new_memory(self, num_envs: int) -> np.ndarray:
        return np.zeros((num_envs, self.settings.width + 1, self.settings.width), np.float32)

    def score(self, steps: Steps, memory: np.ndarray) -> np.ndarray:
        codes = self.features.encode(steps.next_obs)
        return _leverage(memory, codes, steps.valid, steps.first, self.settings.ridge)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _leverage(
    factors: np.ndarray, codes: np.ndarray, valid: np.ndarray, first: np.ndarray, ridge: float
) -> np.ndarray:
    """Each env holds its matrix as UᵀDU: the rows of U without their ones, and last the diagonal D.

    Adding φφᵀ multiplies the determinant by 1 + r, so one sweep both updates and scores. The paper
    updates the inverse, which takes twice the work and can round its way to a negative bonus.
    """
    width = np.uint64(codes.shape[2])  # unsigned indices let the loops be vectorised
    pay, rest = np.zeros(valid.shape), np.empty(width, np.float32)
    for env in range(valid.shape[1]):
        upper, diagonal = factors[env], factors[env, -1]
        for time in np.flatnonzero(valid[:, env]):
            if first[time, env]:
                upper[:], diagonal[:] = 0, ridge
            for at in range(width):
                rest[at] = codes[time, env, at]
            growth = 1.0
            for row in range(width):
                part, rest[row] = rest[row], 0
                grown = diagonal[row] * growth + part * part
                growth, diagonal[row] = grown / diagonal[row], grown / growth
                share = np.float32(part / grown)
                for at in range(row & ~np.uint64(15), width):  # whole vectors; the extras are 0
                    left = rest[at] - part * upper[row, at]
                    rest[at] = left
                    upper[row, at] += share * left
            pay[time, env] = growth - 1
    return pay
