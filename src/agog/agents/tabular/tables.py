"""What the tabular agents share: numbered states, and acting on a table of values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit

from agog.agents.base import Agent, Policy, Setup
from agog.errors import AgogError
from agog.models.dirichlet import Numbering
from agog.spaces import Layout
from agog.spaces.components import Components
from agog.util.q_update import choose_action

MAX_CELLS = 2**24


class TablePolicy(Policy):
    """Takes the best action for the task's reward alone."""

    def __init__(self, agent: "TableAgent", num_envs: int, rng: np.random.Generator) -> None:
        super().__init__(agent.setup, num_envs, rng, greedy=True)
        self.numbering, self.values = agent.numbering, agent.task_values()

    def decide(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Components:
        return act(self.numbering, self.values, obs, np.zeros(len(obs)), self.rng)


class TableAgent(Agent):
    """An agent for worlds whose observations and actions are all categories."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.numbering = Numbering(setup.observations.shape, setup.actions.shape)

    @classmethod
    def cells(cls, numbering: Numbering) -> int:
        """The size of the largest table."""
        return numbering.pairs

    @classmethod
    def defaults(cls, observations: Layout, actions: Layout) -> Mapping[str, Any]:
        numbering = Numbering(observations.shape, actions.shape)
        if not numbering.exists:
            raise AgogError(
                f"a tabular agent needs discrete observations and actions, and these are "
                f"{observations} and {actions}. The agent 'ppo' serves any space"
            )
        if cls.cells(numbering) > MAX_CELLS:
            raise AgogError(
                f"these spaces need a table of more than {MAX_CELLS:,} cells. "
                "The agent 'ppo' serves any space"
            )
        return {}

    def task_values(self) -> np.ndarray:
        """Return the value of each state and action under the task's reward alone."""
        raise NotImplementedError

    def policy(self, num_envs: int, rng: np.random.Generator, greedy: bool = False) -> Policy:
        return TablePolicy(self, num_envs, rng)


def act(
    numbering: Numbering,
    values: np.ndarray,
    obs: Components,
    epsilons: np.ndarray,
    rng: np.random.Generator,
) -> Components:
    """Choose ε-greedily in each env."""
    return numbering.action(_choose(values, numbering.state(obs), epsilons, rng.random(len(obs))))


@njit(cache=True)
def _choose(
    values: np.ndarray, states: np.ndarray, epsilons: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    choices = np.empty(len(states), np.int64)
    for env in range(len(states)):
        choices[env] = choose_action(values, states[env], epsilons[env], uniforms[env])
    return choices
