"""What a trained agent offers its user."""

from typing import TYPE_CHECKING, Any

import numpy as np

from agog.errors import AgogError
from agog.spaces.components import Components
from agog.transitions import map_leaves, to_numpy

if TYPE_CHECKING:
    from agog.agents.base import Setup


class Policy:
    """A trained agent. Call it with each observation, and `reset` it before each episode."""

    needs_reward = False
    action_mask: np.ndarray | None = None  # for the next decision, as `Collector` has it

    def __init__(
        self, setup: "Setup", num_envs: int, rng: np.random.Generator, greedy: bool
    ) -> None:
        self.observations, self.actions, self.unit = setup.observations, setup.actions, setup.unit
        self.num_envs, self.rng, self.greedy = num_envs, rng, greedy
        self.reset()

    def decide(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Components:
        """Choose each env's action.

        `reward` is the last step's, in `unit`, and `restarted` marks new episodes.
        """
        raise NotImplementedError

    def reset(self) -> None:
        """Forget the last episode."""
        self._restarted = True

    def __call__(self, obs: Any, reward: float | None = None) -> Any:
        """Return the action for one env's observation. `reward` is that of the last step."""
        if reward is None and self.needs_reward and not self._restarted:
            raise AgogError("this policy was trained to see its rewards: call policy(obs, reward)")
        seen = self.observations.split(obs, ())[None]
        paid = self.unit.convert(np.array([float(reward or 0)])) if reward else np.zeros(1)
        action = self.decide(seen, paid, np.array([self._restarted]))
        self._restarted = False
        return map_leaves(lambda values: to_numpy(values)[0], self.actions.join(action))
