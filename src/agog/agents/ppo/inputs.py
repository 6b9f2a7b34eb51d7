"""What a policy sees: the observation, its last actions and rewards, and the compressor's state."""

import numpy as np

from agog.engine.episodic_counts import Recall
from agog.engine.hashing import Grain
from agog.spaces.components import Components, Shape


class Senses:
    """Builds each env's policy input, step by step.

    Args:
        actions: The shape of an action.
        num_envs: The number of envs.
        last_actions: How many of its own actions the policy sees.
        last_rewards: How many of the task's rewards it sees.
        grain: What the compressor counts as the same observation; None hides its state.
        pixels: Larger images are averaged down to about this many; 0 leaves them whole.
    """

    def __init__(
        self,
        actions: Shape,
        num_envs: int,
        last_actions: int,
        last_rewards: int,
        grain: Grain | None,
        pixels: int = 0,
    ) -> None:
        self.grain, self.pixels = grain, pixels
        self.recall = Recall(actions, num_envs)
        self.choices = np.zeros((num_envs, last_actions, len(actions.sizes)), np.int32)
        self.amounts = np.zeros((num_envs, last_actions, actions.reals))
        self.rewards = np.zeros((num_envs, last_rewards))
        self.action = Components(
            np.zeros((num_envs, len(actions.sizes)), np.int32), np.zeros((num_envs, actions.reals))
        )
        self.keys = np.zeros((1, num_envs), np.uint64)
        # A choice of 0 stands for "before this episode".
        self.shape = Shape(
            tuple(size + 1 for size in actions.sizes) * last_actions,
            actions.reals * last_actions + last_rewards + (self.recall.width if grain else 0),
        )

    def read(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Components:
        """Return `obs` pooled, its images, and components of `shape`. Then set `action`."""
        images, obs = obs.images and obs.shrunk(self.pixels).images, obs.pooled()
        newest = self.action.categories + 1, self.action.reals, reward
        pasts: list[np.ndarray] = [self.choices, self.amounts, self.rewards]
        for past, value in zip(pasts, newest, strict=True):
            if past.size:
                past[:, 1:] = past[:, :-1]
                past[:, 0] = value
                past[restarted] = 0
        reals = [self.amounts.reshape(len(obs), -1), self.rewards]
        if self.grain is not None:
            keys, first = self.grain.keys(obs[None]), restarted[None]
            self.recall.walk(self.keys, self.action[None], keys, ~first, first, first)
            self.keys = keys
            reals.append(self.recall.features())
        choices = self.choices.reshape(len(obs), -1)
        return obs.beside(Components(choices, np.concatenate(reals, 1), images))
