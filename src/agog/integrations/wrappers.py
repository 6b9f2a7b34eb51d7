"""Gymnasium wrappers that add the bonus to the reward, for any trainer."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from agog.errors import AgogError
from agog.integrations.engines import engine_for
from agog.recorder import Recorder, final_observations, is_envpool
from agog.settings import checked
from agog.spaces import joined_box
from agog.transitions import arranged, batch_of_one, to_numpy
from agog.util.finals import copy_finals


class CuriosityReward:
    """Adds the bonus to the reward of a vector environment, or of a single one.

    `info["task_reward"]` keeps the environment's own reward, and `info["bonus"]` the bonus.

    Args:
        env: The environment.
        task_reward: False leaves the task's reward out, for pure exploration.
        features: Append `Curiosity.features()` to a flat Box, or to a Dict as "curiosity".
        autoreset_mode: Needed only for a vector environment that does not declare its own.
        options: Those of `Curiosity`; or `engine=`, an engine to use as it is.

    Attributes:
        curiosity: The engine.
    """

    def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> "CuriosityReward":
        if cls is not CuriosityReward:
            return super().__new__(cls)
        if not isinstance(env, VectorEnv | gym.Env):
            raise AgogError(
                f"CuriosityReward wraps a Gymnasium environment, not a {type(env).__name__}. "
                "For Stable-Baselines3, use agog.sb3.curious"
            )
        return super().__new__(_VectorReward if isinstance(env, VectorEnv) else _SingleReward)

    def _start(
        self,
        observations: Any,
        actions: spaces.Space,
        num_envs: int,
        mode: Any,
        task_reward: bool = True,
        features: bool = False,
        **options: Any,
    ) -> spaces.Space:
        """Build the engine, and return one env's observation space with any features."""
        self._task_reward = checked("task_reward", task_reward, bool)
        self._features = checked("features", features, bool)
        self._recorder = Recorder(mode)
        self.curiosity = engine_for(observations, actions, num_envs, task_reward, **options)
        if not features:
            return observations
        extra = spaces.Box(0, 1, (self.curiosity.episodic_counts.width,))
        if isinstance(observations, spaces.Dict) and "curiosity" not in observations.spaces:
            return spaces.Dict({**observations, "curiosity": extra})
        if (longer := joined_box(observations, extra)) is not None:
            return longer
        raise AgogError(
            f"features go into a flat Box of floats or a Dict, not {observations}: "
            "put FlattenObservation or DictObservation beneath this wrapper"
        )

    def _restart(self, obs: Any, mask: Any = None) -> None:
        self._recorder.reset(obs, mask)
        self.curiosity.episodic_counts.end(slice(None) if mask is None else mask)

    def _pay(self, action: Any, *outcome: Any) -> tuple[np.ndarray, np.ndarray]:
        """Record a batched step. Returns the learner's reward, and the bonus."""
        self._recorder.step(action, *outcome)
        row = self._recorder.take()
        bonus = self.curiosity.observe(row)[0]
        return (row.reward[0] if self._task_reward else 0) + bonus, bonus

    def _with_features(self, obs: Any, envs: Any = slice(None), ended: Any = None) -> Any:
        """Append these envs' features; where `ended`, those of the episode that is just over."""
        if not self._features:
            return obs
        features = self.curiosity.episodic_counts.features(ended)[envs]
        if isinstance(obs, dict):
            return {**obs, "curiosity": features}
        return np.concatenate([obs, features], -1)


class _VectorReward(CuriosityReward, VectorWrapper):
    def __init__(self, env: VectorEnv, *, autoreset_mode: Any = None, **options: Any) -> None:
        VectorWrapper.__init__(self, env)
        self._pool_config = (
            getattr(env.unwrapped, "config", {}) if is_envpool(env.unwrapped) else {}
        )
        if self._pool_config and self._pool_config["batch_size"] < env.num_envs:
            raise AgogError("envpool with batch_size < num_envs steps varying envs: leave it out")
        single = env.single_observation_space, env.single_action_space
        space = self._start(*single, env.num_envs, autoreset_mode or env, **options)
        if autoreset_mode and self._recorder.mode is AutoresetMode.SAME_STEP:
            copy_finals(env)
        if self._features:
            self.single_observation_space = space
            self.observation_space = batch_space(space, env.num_envs)

    def reset(self, *, seed: Any = None, options: dict | None = None) -> tuple[Any, dict]:
        mask = (options or {}).get("reset_mask")
        self._check_reset(mask)
        # A copy, since Gymnasium removes the mask from the dict.
        obs, info = self.env.reset(seed=seed, options=options and dict(options))
        self._restart(obs, mask)
        return self._with_features(
            obs, mask if self._pool_config and mask is not None else ...
        ), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict]:
        obs, task_reward, terminated, truncated, info = self.env.step(actions)
        actions = arranged(actions, self.single_action_space)
        reward, bonus = self._pay(actions, obs, task_reward, terminated, truncated, info)
        everywhere = np.ones(self.num_envs, bool)
        info = _with_info(info, everywhere, task_reward=to_numpy(task_reward).copy(), bonus=bonus)
        done = terminated | truncated if self._features else None
        if done is not None and done.any() and self._recorder.mode is AutoresetMode.SAME_STEP:
            plain, finals = final_observations(info), np.full(self.num_envs, None)
            for env in np.flatnonzero(done):
                finals[env] = self._with_features(plain[env], env, done)
            info, done = _with_info(info, done, final_obs=finals), None
        if hasattr(task_reward, "new_tensor"):
            reward = task_reward.new_tensor(reward)
        return self._with_features(obs, ended=done), reward, terminated, truncated, info

    def _check_reset(self, mask: Any) -> None:
        inner, recorder = self.unwrapped, self._recorder
        if (
            isinstance(inner, AsyncVectorEnv)
            and not inner.shared_memory
            and recorder.mode is AutoresetMode.NEXT_STEP
            and np.any(recorder.ended & (True if mask is None else mask))
        ):
            raise AgogError(
                "without shared memory, AsyncVectorEnv would reset again on the next step, since "
                "an episode has just ended: make it with autoreset_mode=AutoresetMode.SAME_STEP"
            )


def _with_info(info: Any, present: np.ndarray, **columns: np.ndarray) -> Any:
    """Add values for the envs in `present`, to a dict of info or to DictInfoToList's list."""
    if not isinstance(info, list | tuple):
        return {**info, **columns, **{f"_{name}": present for name in columns}}
    return [
        {**entry, **{name: column[env] for name, column in columns.items() if present[env]}}
        for env, entry in enumerate(info)
    ]


class _SingleReward(CuriosityReward, gym.Wrapper, gym.utils.RecordConstructorArgs):
    def __init__(self, env: gym.Env, **options: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, **options, _disable_deepcopy=True)
        gym.Wrapper.__init__(self, env)
        single = env.observation_space, env.action_space
        self.observation_space = self._start(*single, 1, AutoresetMode.DISABLED, **options)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._restart(batch_of_one(arranged(obs, self.env.observation_space)))
        return self._with_features(obs, 0), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        obs, task_reward, terminated, truncated, info = self.env.step(action)
        step = arranged(action, self.action_space), arranged(obs, self.env.observation_space)
        reward, bonus = self._pay(*batch_of_one((*step, task_reward, terminated, truncated)))
        info = {**info, "task_reward": task_reward, "bonus": float(bonus[0])}
        obs = self._with_features(obs, 0, np.ones(1, bool))
        return obs, float(reward[0]), terminated, truncated, info
