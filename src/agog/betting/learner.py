"""The betting learner as users hold it."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from agog.betting import field, machine
from agog.betting.foreign import ForeignWorld
from agog.betting.layout import (
    BACKUP,
    BET_RECORD,
    BLOCK,
    CHECKPOINT,
    COLUMNS,
    KEPT_BETS,
    MACHINE,
    VALUES,
)
from agog.checkpoint import COUNT, Array, Stateful, confirm, expect
from agog.errors import AgogError
from agog.settings import checked
from agog.util.pcg import new_dice

FORMAT = "betting", 1
MAX_SAMPLES = 2048
MAX_STACK = 4_000_000  # columns saved by one module: 800 MB
SWITCHES = ("room", "curious", "learning", "paid", "foreign")
# The least and the most of each field that serves as an index, a chance or a count.
RANGES = {
    "modules": (1e-9, 1),
    "values": (0, 1),
    "pointer": (0, COLUMNS - BLOCK),
    "heading": (0, VALUES - 1),
    "position": (0, field.SIDE),
    "writers": (-1, COLUMNS - 1),
    **dict.fromkeys(("column", "cells"), (0, COLUMNS - 1)),
    **dict.fromkeys(("checkpoints", "backups", "first_backup"), (0, 2 * MAX_STACK)),
    **dict.fromkeys(("time", "bets", "moves", "visits"), (0, COUNT.stop)),
}


class Learner(Stateful):
    """Two modules that sample one program and bet on its results.

    Args:
        env: An environment with Discrete actions. By default, the paper's field.
        room: Add the room, with its richer goal, to the field.
        curious: False disables Bet, which gives the paper's "plain" control.
        learning: False disables every instruction that changes a module.
        paid: False withholds all external reward.
        seed: Seeds the machine and the environment.

    Attributes:
        samples: Rows of (time, external reward, LEFT's lead), evenly spaced over the life so far.
    """

    saved = ("samples", "interval")

    def __init__(
        self,
        env: gym.Env | None = None,
        *,
        room: bool = False,
        curious: bool = True,
        learning: bool = True,
        paid: bool = True,
        seed: int = 0,
    ) -> None:
        if env is not None and room:
            raise AgogError("the room is part of the paper's world, not of another environment")
        self.seed = checked("seed", seed, int)
        self.machine = np.zeros(1, MACHINE)
        self.stack = np.zeros((2, 4 * machine.HEADROOM), CHECKPOINT)
        self.backups = np.zeros(self.stack.shape, BACKUP)
        self.bets = np.zeros(KEPT_BETS, BET_RECORD)
        self.samples, self.interval = [[0, 0.0, 0]], 1000
        switches = {"room": room, "curious": curious, "learning": learning, "paid": paid}
        start = {"dice": new_dice(seed), "position": field.START, "writers": -1}
        for name, value in {**switches, **start, "foreign": env is not None}.items():
            self.machine[name] = value
        self.set_modules(1 / VALUES)
        self.world = None if env is None else ForeignWorld(env)
        self._begin_episode()

    def __getitem__(self, name: str) -> Any:
        """Read a field of the machine, such as "time", "goals", "lead" or "modules"."""
        return self.machine[name][0]

    def set_modules(self, modules: Any) -> None:
        """Replace the [2, columns, values] probabilities."""
        self.machine["modules"] = modules
        machine.refresh_all(self.machine)

    def run(self, until: int) -> None:
        """Go on until the clock shows at least `until` time steps."""
        while self["time"] < until:
            due = (self.samples[-1][0] // self.interval + 1) * self.interval
            self._run(int(min(due, until)))
            if self["time"] >= due:
                self.samples.append([int(self["time"]), float(self["external"]), int(self["lead"])])
            if len(self.samples) > MAX_SAMPLES:
                self.samples, self.interval = self.samples[::2], 2 * self.interval

    def _run(self, until: int) -> None:
        while status := machine.run(self.machine, self.stack, self.backups, self.bets, until):
            if status == machine.STACKS_FULL:
                self._resize(2 * self.stack.shape[1])
            elif self.world is not None:
                inputs, pay = self.world.step(int(self["heading"]))
                machine.perceive(self.machine, inputs, pay if self["paid"] else 0.0)

    def _resize(self, capacity: int) -> None:
        if capacity > 2 * MAX_STACK:
            raise AgogError(f"a module's stack has outgrown its limit of {MAX_STACK:,} columns")
        self.stack, self.backups = (
            np.concatenate([old, np.zeros((2, max(0, capacity - old.shape[1])), old.dtype)], 1)
            for old in (self.stack, self.backups)
        )

    def _begin_episode(self) -> None:
        if self.world is not None:
            seed = int(new_dice([self.seed, int(self["time"])])[0] >> 33)
            machine.perceive(self.machine, self.world.reset(seed), 0.0)

    def _used(self) -> int:
        return int(max(self["backups"].max(), self["checkpoints"].max() + 1))

    def _records(self) -> dict[str, np.ndarray]:
        used = self._used()
        stacks = {"stack": self.stack[:, :used], "backups": self.backups[:, :used]}
        return {"machine": self.machine, "bets": self.bets, **stacks}

    def state(self) -> dict[str, Any]:
        records = {
            name: {entry: array[entry] for entry in array.dtype.names or ()}
            for name, array in self._records().items()
        }
        return super().state() | records | {"world": self.world and self.world.state()}

    def saved_forms(self) -> dict[str, Any]:
        return {"samples": [(COUNT, float, int)], "interval": COUNT[1:]}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        switches = [self[name] for name in SWITCHES]
        self._restore_records("machine", state)
        self._resize(self._used() + machine.HEADROOM)
        for name in ("bets", "stack", "backups"):
            self._restore_records(name, state)
        confirm(
            self.samples and switches == [self[name] for name in SWITCHES], "has other switches"
        )
        for side, (top, saved) in enumerate(zip(self["checkpoints"], self["backups"], strict=True)):
            sound = (self.stack["first_backup"][side, : top + 1] <= saved).all()
            confirm(
                sound and (self.backups["values"][side, :saved] > 0).all(), "has a broken stack"
            )
        machine.refresh_all(self.machine)
        if self.world is not None:
            self.world.restore(state["world"])
        self._begin_episode()  # a simulator cannot be restored

    def _restore_records(self, name: str, state: Mapping[str, Any]) -> None:
        records = self._records()[name]
        for entry in records.dtype.names or ():
            target, (low, high) = records[entry], RANGES.get(entry, (0, None))
            form = Array(target.dtype, *target.shape, low=low, high=high)
            expect(state, {name: {entry: form}})
            target[...] = state[name][entry]
