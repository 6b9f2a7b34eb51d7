"""The sequences that an agent trains its world model on."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from agog.agents.collector import Collector
from agog.checkpoint import Stateful, capture, confirm, within
from agog.checkpoint.blocks import restored_steps
from agog.models.recurrent import SEQUENCE
from agog.spaces.components import Shape
from agog.steps import Steps
from agog.transitions import Transitions


class Experience(Stateful):
    """Sequences from the whole of a run. Once they outgrow memory, an even sample of them stays."""

    saved = ("bonus", "tickets")

    def __init__(
        self, observations: Shape, actions: Shape, rng: np.random.Generator, max_bytes: int = 2**26
    ) -> None:
        self.observations, self.actions = observations, actions
        self.rng, self.max_bytes = rng, max_bytes
        self.steps: Steps | None = None  # [sequence, time]
        self.bonus, self.tickets = np.zeros((0, SEQUENCE)), np.zeros(0)

    def __len__(self) -> int:
        return len(self.tickets)

    def add(self, block: Steps, bonus: np.ndarray) -> None:
        """Cut a [time, env] block into sequences. The last is made up with fillers."""
        rows, envs = block.valid.shape
        sequence = np.arange(-(-rows // SEQUENCE) * envs)[:, None]
        time, env = sequence // envs * SEQUENCE + np.arange(SEQUENCE), sequence % envs
        index = np.minimum(time, rows - 1), env
        steps = block[index]
        steps.valid &= time < rows
        self.steps = steps if self.steps is None else Steps.concatenate([self.steps, steps])
        self.bonus = np.concatenate([self.bonus, bonus[index]])
        self.tickets = np.concatenate([self.tickets, self.rng.random(len(sequence))])
        parts = steps.obs.categories, steps.obs.reals, *steps.obs.images
        room = max(self.max_bytes // (64 * SEQUENCE + 2 * sum(part[0].nbytes for part in parts)), 1)
        if len(self) > room:
            kept = np.argsort(self.tickets)[:room]
            self.steps = self.steps[kept]
            self.bonus, self.tickets = self.bonus[kept], self.tickets[kept]

    def sample(self, count: int) -> tuple[Steps, np.ndarray]:
        """Return `count` sequences, [time, count], and their bonus."""
        assert self.steps is not None
        index = self.rng.integers(len(self), size=count), np.arange(SEQUENCE)[:, None]
        return self.steps[index], self.bonus[index]

    def state(self) -> dict[str, Any]:
        return super().state() | {"steps": capture(self.steps)}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        count, stored = len(self), state["steps"]
        confirm(len(self.bonus) == count and bool(stored) == bool(count), "lacks some sequences")
        with within("steps"):
            shapes = self.observations, self.actions
            self.steps = restored_steps(stored, *shapes, count, SEQUENCE) if count else None


class Tapped:
    """A collector that also hands each collected block, with its bonus, to `listener`."""

    def __init__(self, collector: Collector, listener: Callable[[Steps, np.ndarray], None]) -> None:
        self.collector, self.listener = collector, listener

    def __getattr__(self, name: str) -> Any:
        return getattr(self.collector, name)

    def collect(self) -> tuple[Transitions, np.ndarray]:
        recorded, bonus = self.collector.collect()
        if np.any(recorded.valid):
            self.listener(Steps.check(recorded, self.observations, self.actions), bonus)
        return recorded, bonus


def tapped(collector: Collector, listener: Callable[[Steps, np.ndarray], None]) -> Collector:
    return Tapped(collector, listener)  # type: ignore[return-value]
