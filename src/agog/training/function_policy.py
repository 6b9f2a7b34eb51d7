"""Lets a plain function from observation to action be scored as a trained policy is."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv

from agog.agents.base import Policy, Setup
from agog.envs.success import SuccessRule
from agog.errors import AgogError
from agog.spaces import Layout
from agog.spaces.components import Components
from agog.training.playing import Player


class FunctionPolicy(Policy):
    """Calls the function with each env's own observation, which it takes from the `player`."""

    player: Player

    def __init__(self, function: Callable, layouts: tuple[Layout, Layout], num_envs: int) -> None:
        rng, actions = np.random.default_rng(0), layouts[1].shape
        super().__init__(Setup(*layouts, None, rng, torch.device("cpu")), num_envs, rng, False)
        self.function = function
        if hasattr(function, "reset") and num_envs > 1:
            raise AgogError("a policy with reset() follows one env: give one, or its factory")
        self.ignored = Components(
            np.zeros((1, len(actions.sizes)), np.int32), np.zeros((1, actions.reals))
        )

    def decide(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Components:
        chosen = [self.ignored] * self.num_envs
        for env in np.flatnonzero(~self.player.idle).tolist():
            if restarted[env]:
                getattr(self.function, "reset", bool)()
            action = self.function(_row(self.player.obs, env))
            chosen[env] = self.actions.split(action, (), "the policy's action")[None]
        return Components.concatenate(chosen)


def function_player(
    function: Callable,
    layouts: tuple[Layout, Layout],
    envs: VectorEnv,
    rule: SuccessRule,
    max_length: int,
    seed: int,
) -> Player:
    """The function's actions are sent as they are: a mask that mended them would flatter it."""
    policy = FunctionPolicy(function, layouts, envs.num_envs)
    policy.player = Player(policy, envs, rule, max_length, seed, action_masks=False)
    return policy.player


def _row(batch: Any, env: int) -> Any:
    """A copy, since the next step overwrites the batch."""
    if isinstance(batch, dict):
        return {key: _row(values, env) for key, values in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_row(values, env) for values in batch)
    return None if batch is None else deepcopy(batch[env])
