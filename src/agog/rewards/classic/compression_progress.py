"""Compression progress (Schmidhuber, 2006): the pay is the bits newly saved on the history."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from agog.checkpoint import COUNT, Either, capture, within
from agog.checkpoint.blocks import restored_steps
from agog.errors import AgogError
from agog.models.next_step import listed
from agog.rewards.base import Context, Reward
from agog.rewards.classic.compressor import improve, new_model
from agog.rewards.classic.counting import COMPRESSION, CountingTable
from agog.rewards.classic.forms import FormSettings, TwoForms
from agog.settings import setting
from agog.steps import Steps
from agog.util.sizing import VALUE_BYTES, afford

MAX_HISTORY_BYTES = 2**26


@dataclass(frozen=True)
class Settings(FormSettings):
    prior: float = setting(1.0, low=1e-9)
    time_aware: bool = False
    window: int = setting(16384, low=1)
    delay: int = 0
    background: bool = False
    advance: bool = True

    def allows_table(self) -> bool:
        return super().allows_table() and not (self.delay or self.background)

    def __post_init__(self) -> None:
        if self.model == "table" and not self.allows_table():
            raise AgogError("a table learns at once; delay and background need the model 'network'")


class SavingsTable(CountingTable):
    """Each step's count is one improvement, measured exactly on the whole history."""

    saved = ("operations",)

    def __init__(self, context: Context) -> None:
        super().__init__(context, COMPRESSION)
        self.operations = 0.0

    def rehearse(self, steps: Steps, together: bool) -> np.ndarray:
        intrinsic, work = self.count(steps, together)
        if not self.settings.time_aware:
            return intrinsic
        new = self.operations + (work.sum(1).cumsum() if together else work.sum(1))
        return intrinsic - np.log2(new / (new - work[:, 1]))

    def remember(self, steps: Steps) -> None:
        if self.settings.time_aware:
            self.operations += float(self.count(steps, together=True)[1].sum())
        super().remember(steps)


class SavingsNetwork(Reward):
    """A compressor works on a snapshot of the history, and its saving is paid when it arrives.

    Paid evenly, a saving would not say where it came from. So (ours) each step first draws an
    advance: what the new model saves on that very step, scaled up to the history's length. The
    balance is settled evenly after the next update. In sum the pay is the saving, no more.

    The memory holds what each env has been paid since the last update.
    """

    saved = (
        "model",
        "old",
        "new",
        "saving",
        "due",
        "owed",
        "flat_intrinsic",
        "leverage",
        "unlearned",
    )

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.shapes = context.observations.pooled(), context.actions
        window, width = self.settings.window, 2 * self.shapes[0].width + context.actions.width
        # The window, its successor, and the two copies of a checkpoint.
        afford(4 * window * width * VALUE_BYTES, f"a window of {window:,} steps", "Lower window")
        self.model = new_model(context.observations, context.actions, self.rng, context.device)
        self.old, self.new = self.model.snapshot(), self.model.snapshot()
        self.history: Steps | None = None
        self.unlearned = 0  # steps that came since the compressor last started
        self.job: Future | None = None
        self.saving = 0.0
        self.due: int | None = None  # updates until `saving` is paid; None if there is none
        self.owed, self.flat_intrinsic, self.leverage = 0.0, 0.0, 0.0

    def new_memory(self, num_envs: int) -> np.ndarray:
        return np.zeros(num_envs)

    def score(self, steps: Steps, memory: np.ndarray | None) -> np.ndarray:
        intrinsic = self.flat_intrinsic * steps.valid
        if self.leverage:
            pooled = steps.pooled()
            intrinsic += self.leverage * (self.old.bits(pooled) - self.new.bits(pooled))
        if memory is not None:
            memory += intrinsic.sum(0)
        return intrinsic

    def bits(self, steps: Steps) -> np.ndarray | None:
        """A model that is learning in the background cannot be asked."""
        return None if self.settings.background else self.model.steady_bits(steps)

    def learn(self, steps: Steps, memory: np.ndarray) -> dict[str, float]:
        batch = listed(steps)
        count, history = len(batch.valid), self._append(batch)
        self.owed -= float(memory.sum())
        memory[:] = 0
        if self.due is None:
            self._start(history)
        else:
            self.due = max(self.due - 1, 0)
        self.flat_intrinsic, self.leverage = self.owed / count, 0.0
        if self.due or (self.job is not None and not self.job.done()):
            return {"bits_saved": 0.0}
        self._wait()
        self.due, self.owed = None, self.owed + self.saving
        if self.settings.advance:
            self.leverage = len(history.valid) / count
        else:
            self.flat_intrinsic = self.owed / count
        return {"bits_saved": self.saving}

    def _append(self, batch: Steps) -> Steps:
        parts = batch.obs.categories, batch.obs.reals
        step_bytes = 64 + 2 * sum(part[0].nbytes for part in parts)
        room = min(self.settings.window, MAX_HISTORY_BYTES // step_bytes)
        self.unlearned += len(batch.valid)
        joined = batch if self.history is None else Steps.concatenate([self.history, batch])
        self.history = joined[-max(room, len(batch.valid)) :]
        return self.history

    def _start(self, history: Steps) -> None:
        lesson, self.unlearned = history[-self.unlearned :], 0
        self.model.adapt(lesson)
        self.due = self.settings.delay
        if not self.settings.background:
            self._improve(history, lesson)
            return
        worker = ThreadPoolExecutor(1)
        self.job = worker.submit(self._improve, history, lesson)
        worker.shutdown(wait=False)

    def _improve(self, history: Steps, lesson: Steps) -> None:
        # No step reads `old` or `new` until this saving is due.
        found = improve(self.model, history, lesson, self.settings.time_aware)
        self.old, self.new, self.saving = found.old, found.new, found.old_cost - found.new_cost

    def _wait(self) -> None:
        job, self.job = self.job, None
        if job is not None:
            job.result()

    def __getstate__(self) -> dict[str, Any]:
        self._wait()
        return vars(self)

    def saved_forms(self) -> dict[str, Any]:
        return {"due": Either(None, COUNT)}

    def state(self) -> dict[str, Any]:
        self._wait()
        return super().state() | {"history": capture(self.history)}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        stored = state["history"]
        with within("history"):
            self.history = None if stored is None else restored_steps(stored, *self.shapes, None)


class CompressionProgress(TwoForms):
    """Old and new model code the same history, and each pays for its own size."""

    Settings = Settings
    table, network = SavingsTable, SavingsNetwork
