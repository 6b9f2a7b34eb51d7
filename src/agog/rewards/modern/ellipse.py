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
        return np.zeros((num_envs, self.settings.width, self.settings.width), np.float32)

    def score(self, steps: Steps, memory: np.ndarray) -> np.ndarray:
        codes = self.features.encode(steps.next_obs)
        return _leverage(memory, codes, steps.valid, steps.first, self.settings.ridge)


@njit(cache=True, nogil=True, fastmath=True)
def _leverage(
    roots: np.ndarray, codes: np.ndarray, valid: np.ndarray, first: np.ndarray, ridge: float
) -> np.ndarray:
    """Each env holds a root W of the inverse, WᵀW, and updates it by Potter's rule.

    The paper updates the inverse itself, which rounding can turn indefinite in a long episode.
    """
    width = codes.shape[2]
    pay = np.zeros(valid.shape)
    whitened, back = np.empty(width, np.float32), np.empty(width, np.float32)
    for env in range(valid.shape[1]):
        root = roots[env]
        for time in range(len(valid)):
            if not valid[time, env]:
                continue
            if first[time, env]:
                root[:] = 0
                for row in range(width):
                    root[row, row] = ridge**-0.5
            code, total = codes[time, env], 0.0
            back[:] = 0
            for row in range(width):
                dot = np.float32(0)
                for at in range(width):
                    dot += root[row, at] * code[at]
                for at in range(width):
                    back[at] += dot * root[row, at]
                whitened[row] = dot
                total += float(dot) ** 2
            shrink = np.float32(1 / (1 + total + np.sqrt(1 + total)))
            for row in range(width):
                step = shrink * whitened[row]
                for at in range(width):
                    root[row, at] -= step * back[at]
            pay[time, env] = total
    return pay
