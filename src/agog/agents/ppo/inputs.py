"""What a policy sees: the observation, its last actions and rewards, and the compressor's state."""

import numpy as np

from agog.engine.episodic_counts import EpisodicCounts
from agog.engine.hashing import StateHasher
from agog.spaces.components import Components, Shape


class PolicyInputs:
    """Builds each env's policy input, step by step.

    Args:
        actions: The shape of an action.
        num_envs: The number of envs.
        last_actions: How many of its own actions the policy sees.
        last_rewards: How many of the task's rewards it sees.
        hasher: What the compressor counts as the same observation; None hides its state.
        pixels: Larger images are averaged down to about this many; 0 leaves them whole.
    """

    def __init__(
        self,
        actions: Shape,
        num_envs: int,
        last_actions: int,
        last_rewards: int,
        hasher: StateHasher | None,
        pixels: int = 0,
    ) -> None:
        self.hasher, self.pixels = hasher, pixels
        self.episodic_counts = EpisodicCounts(actions, num_envs if hasher else 1)
        self.discrete = np.zeros((num_envs, last_actions, len(actions.sizes)), np.int32)
        self.continuous = np.zeros((num_envs, last_actions, actions.reals))
        self.rewards = np.zeros((num_envs, last_rewards))
        self.action = Components(
            np.zeros((num_envs, len(actions.sizes)), np.int32), np.zeros((num_envs, actions.reals))
        )
        self.keys = np.zeros((1, num_envs), np.uint64)
        # A choice of 0 stands for "before this episode".
        self.shape = Shape(
            tuple(size + 1 for size in actions.sizes) * last_actions,
            actions.reals * last_actions
            + last_rewards
            + (self.episodic_counts.width if hasher else 0),
        )

    def read(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Components:
        """Return `obs` pooled, its images, and components of `shape`. Then set `action`."""
        images, obs = obs.images and obs.shrunk(self.pixels).images, obs.pooled()
        newest = self.action.categories + 1, self.action.reals, reward
        pasts: list[np.ndarray] = [self.discrete, self.continuous, self.rewards]
        for past, value in zip(pasts, newest, strict=True):
            if past.size:
                past[:, 1:] = past[:, :-1]
                past[:, 0] = value
                past[restarted] = 0
        reals = [self.continuous.reshape(len(obs), -1), self.rewards]
        if self.hasher is not None:
            keys, first = self.hasher.keys(obs[None]), restarted[None]
            self.episodic_counts.walk(self.keys, self.action[None], keys, ~first, first, first)
            self.keys = keys
            reals.append(self.episodic_counts.features())
        discrete = self.discrete.reshape(len(obs), -1)
        return obs.beside(Components(discrete, np.concatenate(reals, 1), images))
