"""Chooses between a reward's form in tables and its form in networks."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from agog.errors import AgogError
from agog.models.dirichlet import Numbering
from agog.rewards.base import Context, Reward
from agog.settings import setting
from agog.steps import Steps

MAX_CELLS = 2**22  # states × actions × next states


@dataclass(frozen=True)
class FormSettings:
    model: str = setting("auto", choices=("auto", "table", "network"))

    def allows_table(self) -> bool:
        return self.model != "network"


class Relay(Reward):
    """Hands everything on to another reward, which sees the steps through `seen`."""

    saved: ClassVar[tuple[str, ...]] = ("form",)

    def __init__(self, context: Context, form: Reward) -> None:
        super().__init__(context)
        self.form, self.learn_every = form, form.learn_every
        self.least_scale = max(self.least_scale, form.least_scale)
        self.wants_noise_filter = form.wants_noise_filter

    def seen(self, steps: Steps) -> Steps:
        return steps

    def new_memory(self, num_envs: int) -> Any:
        return self.form.new_memory(num_envs)

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        return self.form.score(self.seen(steps), memory)

    def score_replayed(self, steps: Steps) -> np.ndarray:
        return self.form.score_replayed(self.seen(steps))

    def remember(self, steps: Steps) -> None:
        self.form.remember(self.seen(steps))

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        return self.form.learn(self.seen(steps), memory)


class TwoForms(Relay):
    """Uses tables where the world is discrete and small, and networks anywhere else."""

    Settings: ClassVar[type] = FormSettings
    table: ClassVar[type[Reward]]
    network: ClassVar[type[Reward]]
    least_scale = 0.01

    def __init__(self, context: Context) -> None:
        numbering, settings = Numbering(context.observations, context.actions), context.settings
        fits = numbering.exists and numbering.pairs * numbering.states <= MAX_CELLS
        if settings.model == "table" and not fits:
            raise AgogError(
                f"a table needs discrete spaces, with states × actions × states at most "
                f"{MAX_CELLS:,}. The model 'network' serves any space"
            )
        kind = self.table if fits and settings.allows_table() else self.network
        super().__init__(context, kind(context))

    def bits(self, steps: Steps) -> np.ndarray | None:
        return self.form.bits(steps)


class TableReward(Reward):
    """A table learns at every step, so a block is scored by learning it on a copy of its rows."""

    learn_every = 512  # the table is always up to date; this only paces the bonus's scale

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.numbering = Numbering(context.observations, context.actions)

    def rehearse(self, steps: Steps, together: bool) -> np.ndarray:
        """Return the pay for the valid steps: learned one after another, or each on its own."""
        raise NotImplementedError

    def score(self, steps: Steps, memory: Any, together: bool = True) -> np.ndarray:
        intrinsic = np.zeros(steps.valid.shape)
        intrinsic[steps.valid] = self.rehearse(steps, together)
        return intrinsic

    def score_replayed(self, steps: Steps) -> np.ndarray:
        return self.score(steps, None, together=False)


def places(indices: np.ndarray, together: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return which entries of a table to copy, and where each of `indices` lies in the copy."""
    if together and len(indices) > 1:
        return np.unique(indices, return_inverse=True)
    return indices, np.arange(len(indices))
