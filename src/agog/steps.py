"""Transitions after checking, as rewards and models see them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from agog.errors import AgogError
from agog.spaces import Layout, check_finite, numbers
from agog.spaces.components import Components
from agog.transitions import Transitions, to_numpy
from agog.util.placement import placed

if TYPE_CHECKING:
    import torch


@dataclass(slots=True)
class Steps:
    """A checked block of steps, with leading axes [time, env].

    Attributes:
        terminated: The episode ended by the task's rules, so nothing follows.
        done: The episode ended, either way.
        valid: False on filler rows.
        first: The row begins an episode. An engine sets this on every such row.
        age: The steps taken earlier in this episode.
        visits: How often this episode had seen `next_obs` before, noise aside.
    """

    obs: Components
    action: Components
    next_obs: Components
    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    valid: np.ndarray
    first: np.ndarray
    age: np.ndarray
    visits: np.ndarray

    @classmethod
    def check(
        cls, steps: Transitions, observations: Layout, actions: Layout, num_envs: int | None = None
    ) -> "Steps":
        """Copy `steps`, or raise, naming the field, env and step at fault."""
        if not isinstance(steps, Transitions):
            raise AgogError(f"expected agog.Transitions, not {type(steps).__name__}")
        lead = to_numpy(steps.reward).shape
        if len(lead) != 2 or num_envs not in (None, lead[1]):
            raise AgogError(
                f"reward has shape {lead}, but (time, {num_envs or 'env'}) was expected"
            )
        valid = np.ones(lead, bool) if steps.valid is None else _flags(steps, "valid", lead)
        partly = None if valid.all() else valid
        reward = np.where(valid, numbers(steps.reward, lead, "reward"), 0).astype(np.float64)
        check_finite(reward, lead, "reward")
        terminated = _flags(steps, "terminated", lead) & valid
        return cls(
            obs=observations.split(steps.obs, lead, "obs", partly),
            action=actions.split(steps.action, lead, "action", partly),
            next_obs=observations.split(steps.next_obs, lead, "next_obs", partly),
            reward=reward,
            terminated=terminated,
            done=terminated | (_flags(steps, "truncated", lead) & valid),
            valid=valid,
            first=np.zeros(lead, bool) if steps.first is None else _flags(steps, "first", lead),
            age=np.zeros(lead, np.int64),
            visits=np.zeros(lead, np.int64),
        )

    def __getitem__(self, index: Any) -> "Steps":
        """Index the leading axes: `steps[steps.valid]` lists the real transitions."""
        return Steps(*(getattr(self, entry.name)[index] for entry in fields(self)))

    def to(self, device: "torch.device") -> "Steps":
        """Itself for the CPU; otherwise tensors on the device, as with `Components.to`."""
        if device.type == "cpu":
            return self
        columns = (getattr(self, entry.name) for entry in fields(self))
        moved: list[Any] = [
            c.to(device) if isinstance(c, Components) else placed(c, device) for c in columns
        ]
        return Steps(*moved)

    def pooled(self) -> "Steps":
        """The same steps, with images as coarse grids of reals."""
        return self.through(Components.pooled) if self.obs.images else self

    def through(self, change: Callable[[Components], Components]) -> "Steps":
        """The same steps, with the observations at both ends changed."""
        return replace(self, obs=change(self.obs), next_obs=change(self.next_obs))

    @staticmethod
    def concatenate(blocks: Sequence["Steps"]) -> "Steps":
        """Join along time."""
        if len(blocks) == 1:
            return blocks[0]
        columns = [[getattr(block, entry.name) for block in blocks] for entry in fields(Steps)]
        joins: list[Any] = [Components if isinstance(c[0], Components) else np for c in columns]
        return Steps(*(join.concatenate(c) for join, c in zip(joins, columns, strict=True)))


def _flags(steps: Transitions, name: str, lead: tuple[int, ...]) -> np.ndarray:
    flags = numbers(getattr(steps, name), lead, name)
    if flags.dtype.kind == "f":
        check_finite(flags, lead, name)
    return flags.astype(bool)
