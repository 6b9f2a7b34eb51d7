"""Visit counts made from the distances to an episode's nearest codes (Badia et al., 2020)."""

from dataclasses import dataclass

import numpy as np

from agog.checkpoint import Stateful
from agog.encoders.fitting import Training
from agog.rewards.base import Context
from agog.rewards.modern.distillation import RND
from agog.rewards.modern.parts import Episodic, OnInverseFeatures
from agog.rewards.neighbours import Neighbours
from agog.settings import setting
from agog.steps import Steps

CLUSTER, EPSILON, FLOOR, MAX_SIMILARITY = 0.008, 1e-4, 1e-3, 8.0
MAX_SCALING = 5.0


class RunningMean(Stateful):
    """A mean for each env over its steps so far, as each of the paper's actors keeps its own."""

    saved = ("total", "count")

    def __init__(self, num_envs: int) -> None:
        self.total, self.count = np.zeros(num_envs), np.zeros(num_envs)

    def follow(self, totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Add [time, env] sums of so many values each. Returns the mean after each row."""
        totals, counts = self.total + totals.cumsum(0, float), self.count + counts.cumsum(0)
        self.total, self.count = totals[-1], counts[-1]
        return totals / np.maximum(counts, 1)


@dataclass
class Memory:
    neighbours: Neighbours
    distance: RunningMean
    error: RunningMean
    squared_error: RunningMean


class PseudoCounts(Episodic, OnInverseFeatures):
    """NGU's episodic part: r = 1 / √(the kernel's sum over the k nearest codes)."""

    @dataclass(frozen=True)
    class Settings(Training):
        width: int = setting(32, low=2, high=4096)
        k: int = setting(10, low=1, high=1000)
        capacity: int = setting(1024, low=1)

    def new_memory(self, num_envs: int) -> Memory:
        neighbours = Neighbours(num_envs, self.settings.width, self.settings.capacity)
        return Memory(neighbours, *(RunningMean(num_envs) for _ in range(3)))

    def score(self, steps: Steps, memory: Memory) -> np.ndarray:
        codes, openings = map(self.features.encode, (steps.next_obs, steps.obs[steps.first]))
        squared = memory.neighbours.visit(steps, codes, openings, self.settings.k)
        found = np.isfinite(squared)
        usual = memory.distance.follow(squared.sum(-1, where=found), found.sum(-1))
        apart = np.maximum(squared / (usual[..., None] + 1e-8) - CLUSTER, 0)
        similarity = np.sqrt((EPSILON / (apart + EPSILON)).sum(-1)) + FLOOR
        return np.where(similarity > MAX_SIMILARITY, 0, 1 / similarity)


class NGU(PseudoCounts):
    """Never give up: pseudo-counts times 1 + RND's standardised error, held between 1 and 5."""

    saved = ("lifelong",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.lifelong = RND(context)

    def score(self, steps: Steps, memory: Memory) -> np.ndarray:
        error = self.lifelong.score(steps, None).astype(float) * steps.valid
        mean = memory.error.follow(error, steps.valid)
        variance = memory.squared_error.follow(error**2, steps.valid) - mean**2
        deviation = np.sqrt(np.maximum(variance, 1e-6 * mean**2)) + 1e-30
        return super().score(steps, memory) * np.clip(
            1 + (error - mean) / deviation, 1, MAX_SCALING
        )

    def learn(self, steps: Steps, memory: Memory) -> dict[str, float]:
        return super().learn(steps, memory) | self.lifelong.learn(steps, None)
