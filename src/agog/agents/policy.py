"""What a trained agent offers its user."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from agog.envs.masks import KEY, ActionMasks
from agog.errors import AgogError
from agog.spaces.components import Components
from agog.transitions import map_leaves, to_numpy

if TYPE_CHECKING:
    from agog.agents.base import Setup


class Policy:
    """A trained agent. Call it with each observation, and `reset` it before each episode."""

    needs_reward = False
    origin: Any = None  # the run that it was loaded from
    action_mask: np.ndarray | None = None  # for the next decision, as `Collector` has it

    def __init__(
        self, setup: "Setup", num_envs: int, rng: np.random.Generator, greedy: bool
    ) -> None:
        self.observations, self.actions, self.unit = setup.observations, setup.actions, setup.unit
        self.num_envs, self.rng, self.greedy = num_envs, rng, greedy
        self.needs_mask, self._masks = setup.masked, ActionMasks(setup.actions)
        self.reset()

    def decide(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Components:
        """Choose each env's action.

        `reward` is the last step's, in `unit`, and `restarted` marks new episodes.
        """
        raise NotImplementedError

    def reset(self) -> None:
        """Forget the last episode."""
        self._restarted = True

    def mask_in(self, info: Mapping[str, Any]) -> np.ndarray | None:
        """The `action_mask` to play with, given one env's `info`. None if it needs none."""
        if not self.needs_mask:
            return None
        mask = info.get(KEY)
        return np.ones(self._masks.offsets[-1]) if mask is None else mask

    def __call__(self, obs: Any, reward: float | None = None, action_mask: Any = None) -> Any:
        """Return the action for one env's observation. `reward` is that of the last step.

        The action is one that `action_mask` allows. A policy that was trained with masks needs one,
        unless the observation holds it.
        """
        if reward is None and self.needs_reward and not self._restarted:
            raise AgogError("this policy was trained to see its rewards: call policy(obs, reward)")
        if action_mask is None and self.needs_mask:
            action_mask = obs.get(KEY) if isinstance(obs, Mapping) else None
            if action_mask is None:
                raise AgogError(
                    "this policy was trained with action masks: call policy(obs, action_mask=mask)"
                )
        self.action_mask = self._masks.one(action_mask)
        seen = self.observations.split(obs, ())[None]
        paid = self.unit.convert(np.array([float(reward or 0)])) if reward else np.zeros(1)
        chosen = self.decide(seen, paid, np.array([self._restarted]))
        action = self._masks.legal(chosen, self.action_mask)
        self._restarted = False
        return map_leaves(lambda values: to_numpy(values)[0], self.actions.join(action))
