"""A weighted sum of rewards."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agog.checkpoint import Stateful
from agog.engine.scaling import LIMIT
from agog.rewards.base import Context, Reward
from agog.steps import Steps


class Memories(Stateful):
    """Each part's episodic state, and its squared pay since the last update."""

    saved = ("parts", "power", "count")

    def __init__(self, parts: list[Any]) -> None:
        self.parts, self.power, self.count = parts, np.zeros(len(parts)), 0


class Mixture(Reward):
    """Adds up its parts by their shares. With `normalize`, each is first brought to size 1."""

    saved = ("parts", "sizes")

    def __init__(
        self, context: Context, parts: Sequence[Reward], shares: Sequence[float], normalize: bool
    ) -> None:
        super().__init__(context)
        self.parts, self.shares, self.normalize = list(parts), np.array(shares), normalize
        self.sizes = np.ones(len(parts))
        self.learn_every = min(part.learn_every for part in parts)
        self.least_scale = 0.5 * float(np.abs(self.shares).sum()) if normalize else 0.0

    def new_memory(self, num_envs: int) -> Memories:
        return Memories([part.new_memory(num_envs) for part in self.parts])

    def score(self, steps: Steps, memory: Memories) -> np.ndarray:
        intrinsics = np.stack(
            [p.score(steps, m) for p, m in zip(self.parts, memory.parts, strict=True)], -1
        )
        memory.power += np.square(intrinsics[steps.valid]).sum(0)
        memory.count += int(steps.valid.sum())
        return self._sum(intrinsics)

    def score_replayed(self, steps: Steps) -> np.ndarray:
        return self._sum(np.stack([part.score_replayed(steps) for part in self.parts], -1))

    def _sum(self, intrinsics: np.ndarray) -> np.ndarray:
        return (
            np.clip(intrinsics / self.sizes, -LIMIT, LIMIT) if self.normalize else intrinsics
        ) @ self.shares

    def remember(self, steps: Steps) -> None:
        for part in self.parts:
            part.remember(steps)

    def learn(self, steps: Steps, memory: Memories) -> dict[str, float]:
        if self.normalize:
            least = [part.least_scale or 1e-12 for part in self.parts]
            self.sizes = np.maximum(np.sqrt(memory.power / max(memory.count, 1)), least)
        memory.power, memory.count = np.zeros(len(self.parts)), 0
        figures: dict[str, float] = {}
        for part, own in zip(self.parts, memory.parts, strict=True):
            figures = part.learn(steps, own) | figures
        return figures
