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
    sees_noise = True  # each part is shown what it asks for

    def __init__(
        self, context: Context, parts: Sequence[Reward], shares: Sequence[float], normalize: bool
    ) -> None:
        super().__init__(context)
        self.parts, self.shares, self.normalize = list(parts), np.array(shares), normalize
        self.sizes, self.context = np.ones(len(parts)), context
        self.wants_noise_filter = any(part.wants_noise_filter for part in parts)
        self.learn_every = min(part.learn_every for part in parts)
        self.least_scale = 0.5 * float(np.abs(self.shares).sum()) if normalize else 0.0

    def new_memory(self, num_envs: int) -> Memories:
        return Memories([part.new_memory(num_envs) for part in self.parts])

    def score(self, steps: Steps, memory: Memories) -> np.ndarray:
        parts = zip(self._shown(steps), memory.parts, strict=True)
        intrinsics = np.stack([part.score(seen, own) for (part, seen), own in parts], -1)
        memory.power += np.square(intrinsics[steps.valid]).sum(0)
        memory.count += int(steps.valid.sum())
        return self._sum(intrinsics)

    def score_replayed(self, steps: Steps) -> np.ndarray:
        intrinsics = [part.score_replayed(seen) for part, seen in self._shown(steps)]
        return self._sum(np.stack(intrinsics, -1))

    def _shown(self, steps: Steps) -> list[tuple[Reward, Steps]]:
        return [(part, self.context.shown_to(part, steps)) for part in self.parts]

    def _sum(self, intrinsics: np.ndarray) -> np.ndarray:
        return (
            np.clip(intrinsics / self.sizes, -LIMIT, LIMIT) if self.normalize else intrinsics
        ) @ self.shares

    def remember(self, steps: Steps) -> None:
        for part, seen in self._shown(steps):
            part.remember(seen)

    def learn(self, steps: Steps, memory: Memories) -> dict[str, float]:
        if self.normalize:
            least = [part.least_scale or 1e-12 for part in self.parts]
            self.sizes = np.maximum(np.sqrt(memory.power / max(memory.count, 1)), least)
        memory.power, memory.count = np.zeros(len(self.parts)), 0
        figures: dict[str, float] = {}
        for (part, seen), own in zip(self._shown(steps), memory.parts, strict=True):
            figures = part.learn(seen, own) | figures
        return figures
