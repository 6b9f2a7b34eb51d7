"""Plays a trained policy, and learns nothing."""

from collections.abc import Callable

import numpy as np
from gymnasium.vector import VectorEnv

from agog.agents.base import Policy
from agog.agents.collector import checked_action
from agog.envs.episodes import EpisodeTracker
from agog.envs.masks import ActionMasks
from agog.envs.success import Episode, SuccessRule
from agog.recorder import idle_rows


class Player:
    """Resets a next-step vector environment, and plays fresh episodes in it.

    Args:
        max_length: An episode of this many steps is cut, and its env plays no further part.
        seed: For the reset. Without one the envs go on with their own random numbers.
        blind: The policy is told that each reward is 0.
        action_masks: Keep to the masks that the envs give.

    Attributes:
        steps: The transitions made so far.
    """

    def __init__(
        self,
        policy: Policy,
        envs: VectorEnv,
        rule: SuccessRule,
        max_length: int,
        seed: int | None = None,
        blind: bool = False,
        action_masks: bool = True,
    ) -> None:
        self.policy, self.envs, self.max_length, self.blind = policy, envs, max_length, blind
        self.tracker, self.steps = EpisodeTracker(rule, envs.num_envs), 0
        self.obs, info = envs.reset(seed=seed)
        self.reward = np.zeros(envs.num_envs)
        self.restarted = np.ones(envs.num_envs, bool)
        self.idle = idle_rows(envs, ~self.restarted)
        self.masks = ActionMasks(policy.actions, action_masks)
        policy.action_mask = self.masks.read(info, self.idle)

    def first(self, count: int, stopping: Callable[[], bool] = bool) -> list[Episode]:
        """The first episodes to start. There are fewer if it is `stopping`, or all were cut."""
        tracker = self.tracker
        while len(tracker.settled) < count and not stopping():
            self._step()
            if not tracker.give_up(self.max_length):
                break
        return tracker.settled[:count]

    def _step(self) -> None:
        policy = self.policy
        obs = policy.observations.split(self.obs, (self.envs.num_envs,))
        told = policy.unit.convert(self.reward * (not self.blind))
        chosen = checked_action(policy.decide(obs, told, self.restarted))
        action = policy.actions.join(self.masks.legal(chosen, policy.action_mask))
        self.obs, self.reward, terminated, truncated, info = self.envs.step(action)
        valid, self.idle = ~self.idle, idle_rows(self.envs, terminated | truncated)
        self.restarted = ~(valid | self.idle)
        policy.action_mask = self.masks.read(info, self.idle)
        self.steps += int(np.count_nonzero(valid))
        self.tracker.add(self.reward, terminated, truncated, valid, info)
