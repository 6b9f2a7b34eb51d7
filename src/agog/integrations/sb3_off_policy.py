"""Curiosity for Stable-Baselines3's off-policy algorithms."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from agog.engine.curiosity import MIN_ROWS
from agog.errors import AgogError
from agog.integrations.sb3_model import CuriousModel
from agog.integrations.sb3_tap import hooked
from agog.transitions import Transitions, map_leaves

BLOCK = 128  # transitions scored in one call


class CuriousOffPolicy(CuriousModel, OffPolicyAlgorithm):
    """Adds the bonus when the replay buffer is sampled; its rewards stay the task's own.

    The lifelong part is scored afresh. The episodic part can only be known at collection, so it
    is stored beside the buffer, in `episodic_pay`. It is stored unweighted, since the weight takes
    up the task's unit only at the first reward.
    """

    def _engine_defaults(self) -> dict[str, Any]:
        # An update encodes every env's episode again, so more envs must mean fewer updates.
        return {"learn_every": max(1024, MIN_ROWS * self.n_envs)}

    def _setup_model(self) -> None:
        if self.replay_buffer_class not in (None, ReplayBuffer, DictReplayBuffer):
            raise AgogError(
                f"curious() cannot use {self.replay_buffer_class.__name__}: it must know which "
                "stored transition each sample is, and HER or another custom buffer may alter them"
            )
        if self.n_steps > 1:
            raise AgogError(
                "curious() needs n_steps=1: an n-step sample joins observations that are not "
                "adjacent, so its lifelong bonus cannot be scored afresh"
            )
        super()._setup_model()

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        self._connect().take()  # an exception may have left steps whose slots are unknown
        self._slots: list[int] = []
        result = super().learn(*args, **kwargs)
        self._score_collected()
        return result

    def collect_rollouts(self, env: Any, *args: Any, **kwargs: Any) -> Any:
        return super().collect_rollouts(self._connect(), *args, **kwargs)

    def _store_transition(self, replay_buffer: Any, *args: Any, **kwargs: Any) -> None:
        slot = replay_buffer.pos
        self._episodic_pay()[slot] = 0
        if len(self._connect().recorder) > len(self._slots):
            self._slots.append(slot)
        super()._store_transition(replay_buffer, *args, **kwargs)
        # The engine must know the task's unit before a sample can hold the first reward.
        reveals_unit = not self.curiosity.scale.size and replay_buffer.rewards[slot].any()
        if reveals_unit or len(self._slots) * self.n_envs >= BLOCK:
            self._score_collected()

    def _score_collected(self) -> None:
        if (steps := self._connect().take()) is not None:
            lifelong = _unweighted(self.curiosity.score(steps, episodic=False), self._rates()[0])
            weights, units = self._rates(steps)
            episodic = _unweighted(self._observe(steps), weights * units) - lifelong
            # A step at which a callback stopped training was seen, but has no slot.
            self._episodic_pay()[self._slots] = episodic[: len(self._slots)]
        self._slots = []

    def _episodic_pay(self) -> np.ndarray:
        buffer: Any = self.replay_buffer
        if not hasattr(buffer, "episodic_pay"):
            buffer.episodic_pay = np.zeros_like(buffer.rewards)
            if (weighted := vars(buffer).pop("episodic_bonus", None)) is not None:  # release 0.1's
                buffer.episodic_pay += _unweighted(weighted, np.prod(self._rates()))
        return buffer.episodic_pay

    def train(self, *args: Any, **kwargs: Any) -> None:
        with hooked(self.replay_buffer, _get_samples=self._sample_with_bonus):
            super().train(*args, **kwargs)

    def _sample_with_bonus(
        self, sample: Callable[..., Any], slots: np.ndarray, env: Any = None
    ) -> Any:
        # Samples do not say which env they came from, so SB3's own draw is made twice.
        envs = np.zeros(len(slots), int)
        if self.n_envs > 1:
            state = np.random.get_state()  # noqa: NPY002
            envs = np.random.randint(0, self.n_envs, len(slots))  # noqa: NPY002
            np.random.set_state(state)  # noqa: NPY002
        samples = sample(slots, env=env)
        weight, units = self._rates()
        lifelong = self.curiosity.score(self._stored(slots, envs), episodic=False)[0]
        episodic = weight * self._episodic_pay()[slots, envs]
        bonus = samples.rewards.new_tensor(units * (lifelong + episodic))[:, None]
        return samples._replace(rewards=bonus + samples.rewards * self.uses_task_reward)

    def _stored(self, slots: np.ndarray, envs: np.ndarray) -> Transitions:
        """The sampled transitions as the environment gave them, as one row."""
        buffer: Any = self.replay_buffer
        space: Any = self.observation_space

        def rows(stored: Any, slots: np.ndarray) -> Any:
            shapes = space.spaces if isinstance(stored, dict) else space
            return map_leaves(lambda x, s: x[slots, envs].reshape(1, -1, *s.shape), stored, shapes)

        actions = buffer.actions[slots, envs].reshape(1, -1, *self.action_space.shape or ())
        done = buffer.dones[slots, envs][None] > 0
        timed_out = buffer.timeouts[slots, envs][None] > 0
        compact = buffer.optimize_memory_usage  # it overwrites each episode's final observation
        following = (buffer.observations, (slots + 1) % buffer.buffer_size) if compact else None
        return Transitions(
            obs=rows(buffer.observations, slots),
            action=self.policy.unscale_action(actions) if actions.dtype.kind == "f" else actions,
            next_obs=rows(*following or (buffer.next_observations, slots)),
            reward=buffer.rewards[slots, envs][None],
            terminated=done & ~timed_out,
            truncated=timed_out,
            valid=~done if compact else None,
        )


def _unweighted(bonus: np.ndarray, weight: Any) -> np.ndarray:
    return bonus / np.where(weight, weight, np.inf)
