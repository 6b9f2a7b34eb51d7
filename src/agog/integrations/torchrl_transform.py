"""A TorchRL transform that adds the bonus to the reward."""

import sys
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from torchrl import data as specs
from torchrl.envs import AutoResetTransform, GymWrapper, Transform, TransformedEnv

from agog import checkpoint
from agog.engine.curiosity import FORMAT, Curiosity
from agog.errors import AgogError
from agog.integrations.engines import copy_of, engine_for
from agog.settings import checked
from agog.spaces import Layout
from agog.transitions import Transitions, to_numpy
from agog.util.finals import copy_finals

STATE = "curiosity"  # the engine's key in a state_dict


class CuriosityTransform(Transform):
    """Adds the bonus to "reward", and writes "task_reward" and "bonus" beside it.

    Attach it outside any ParallelEnv: each worker process would get an engine of its own.

    Args:
        in_keys: The observation's keys.
        task_reward: False leaves the task's reward out, for pure exploration.
        features: Write `Curiosity.features()` under the key "curiosity".
        options: Those of `Curiosity`; or `engine=`, an engine to use as it is.
    """

    def __init__(
        self,
        in_keys: Sequence[Any] = ("observation",),
        *,
        task_reward: bool = True,
        features: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(in_keys=in_keys)
        self.task_reward = checked("task_reward", task_reward, bool)
        self.features = checked("features", features, bool)
        self.options = options
        self._last: dict[Any, np.ndarray] = {}
        self._specs: dict[Any, Any] = {}
        self._held: list[Curiosity] = []  # the engine, shared with a clone that takes over

    @property
    def curiosity(self) -> Curiosity:
        """The engine, built from the specs of the env that this transform is attached to."""
        if not self._specs and (env := self.parent) is not None:
            self._attach(env)
        if not self._held:
            raise AgogError("attach the transform to a TransformedEnv before using its engine")
        return self._held[0]

    def clone(self) -> "CuriosityTransform":
        """Return a transform with its own copy of the engine as it is now, and no history."""
        twin = super().clone()
        twin._specs = {}
        if _is_being_moved():
            return twin
        twin.options = dict(self.options)
        given = twin.options.pop("engine", None)
        engine = self._held[0] if self._held else given
        twin._held, twin._last = [] if engine is None else [copy_of(engine)], {}
        if self._held or self.parent is not None:  # else this one is only a template
            twin.options.pop("history", None)
        return twin

    def _attach(self, env: Any) -> None:
        inner = env.base_env  # `_step` is shown the action as this got it
        if len(inner.action_keys) != 1 or env.reward_keys != ["reward"]:
            raise AgogError("CuriosityTransform serves one agent, with one action and one reward")
        _secure_finals(inner)
        missing = set(self.in_keys) - set(env.observation_spec.keys(True, True))
        if missing:
            known = list(env.observation_spec.keys(True, True))
            raise AgogError(f"the env has no observation {missing}: pass in_keys from {known}")
        self._batch = env.batch_size
        self._action_key = inner.action_key
        found = {key: env.observation_spec_unbatched[key] for key in self.in_keys}
        self._blanks_finals = any(
            isinstance(t, AutoResetTransform) or getattr(t, "native_autoreset", False)
            for t in env.transform.modules()
        )
        count, action = prod(self._batch), inner.action_spec_unbatched
        if not self._held:
            seen = self._named({key: _space(spec) for key, spec in found.items()})
            both = spaces.Dict(seen) if isinstance(seen, dict) else seen, _space(action)
            self._held.append(engine_for(*both, count, self.task_reward, **self.options))
        elif self._held[0].num_envs != count:
            self._held = [copy_of(self._held[0], count)]
        self._specs = {**found, inner.action_key: action}

    def forward(self, tensordict: Any) -> Any:
        """A replay buffer calls this. Its samples were paid when they were collected."""
        return tensordict

    def _reset(self, tensordict: Any, tensordict_reset: Any) -> Any:
        mask = None if tensordict is None else tensordict.get("_reset", None)
        envs = slice(None) if mask is None else to_numpy(mask).ravel()
        self.curiosity.episodic_counts.end(envs)
        self._keep(tensordict_reset, envs)
        zeros = torch.zeros(*self._batch, 1, device=tensordict_reset.device)
        return self._with_features(
            tensordict_reset.update({"task_reward": zeros, "bonus": zeros.clone()})
        )

    def _step(self, tensordict: Any, next_tensordict: Any) -> Any:
        engine, reward = self.curiosity, next_tensordict["reward"]
        done, terminated = (
            to_numpy(next_tensordict[k]).reshape(1, -1) for k in ("done", "terminated")
        )
        valid = ~done if self._blanks_finals else np.ones_like(done)
        mask = tensordict.get("_step", None)
        stepped = np.ones_like(done) if mask is None else to_numpy(mask).reshape(1, -1)
        before = self._last or self._keep(tensordict, slice(None))
        steps = Transitions(
            obs=self._named(before),
            action=self._row(tensordict, self._action_key),
            next_obs=self._named(self._keep(next_tensordict, stepped[0])),
            reward=to_numpy(reward).reshape(1, -1),
            terminated=terminated,
            truncated=done & ~terminated,
            valid=valid & stepped,
        )
        bonus = torch.as_tensor(engine.observe(steps)).to(reward).view_as(reward)
        engine.episodic_counts.end(done[0])
        paid = {
            "reward": bonus + reward * self.task_reward,
            "task_reward": reward.float(),
            "bonus": bonus.float(),
        }
        return self._with_features(next_tensordict.update(paid), done[0])

    def transform_observation_spec(self, observation_spec: Any) -> Any:
        widths = {"task_reward": 1, "bonus": 1}
        if self.features:
            widths["curiosity"] = self.curiosity.episodic_counts.width
        for key, width in widths.items():
            shape = (*observation_spec.shape, width)
            observation_spec[key] = specs.Unbounded(shape, device=observation_spec.device)
        return observation_spec

    def transform_reward_spec(self, reward_spec: Any) -> Any:
        spec = reward_spec["reward"]
        reward_spec["reward"] = specs.Unbounded(spec.shape, device=spec.device, dtype=spec.dtype)
        return reward_spec

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        if self.parent is not None:
            data = bytearray(checkpoint.dumps(*FORMAT, self.curiosity.state()))
            destination[prefix + STATE] = torch.frombuffer(data, dtype=torch.uint8)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        if (data := state_dict.get(prefix + STATE)) is not None:
            state = checkpoint.loads(*FORMAT, to_numpy(data).tobytes(), "the state_dict's engine")
            own = self.curiosity
            theirs = [Layout.from_description(state[k]) for k in ("observations", "actions")]
            ours = [own.observations, own.actions]
            chosen = [state["options"].get(k) for k in ("reward", "bonus_keys")]
            if theirs != ours or chosen != [own.reward_name, own.bonus_keys.keys]:
                raise AgogError("the state_dict's engine has other spaces, or another reward")
            own.restore(state)

    def _keep(self, tensordict: Any, envs: Any) -> dict[Any, np.ndarray]:
        """Note these envs' observations, and return every env's latest.

        The tensordict that `_step` starts from cannot serve: later transforms have changed it.
        """
        seen = {key: self._row(tensordict, key) for key in self.in_keys}
        latest = {key: row.copy() for key, row in (self._last or seen).items()}
        for key, row in seen.items():
            latest[key][:, envs] = row[:, envs]
        self._last = latest
        return latest

    def _with_features(self, tensordict: Any, ended: np.ndarray | None = None) -> Any:
        if self.features:
            features = torch.as_tensor(
                self.curiosity.episodic_counts.features(ended), device=tensordict.device
            )
            tensordict["curiosity"] = features.view(*self._batch, -1)
        return tensordict

    def _row(self, tensordict: Any, key: Any) -> np.ndarray:
        spec, values = self._specs[key], tensordict[key]
        if isinstance(spec, specs.OneHot):
            values = spec.to_categorical(values, safe=False)
        return to_numpy(values).reshape(1, prod(self._batch), *values.shape[len(self._batch) :])

    def _named(self, parts: dict[Any, Any]) -> Any:
        if len(parts) == 1:
            return next(iter(parts.values()))
        return {key if isinstance(key, str) else ".".join(key): part for key, part in parts.items()}


def _is_being_moved() -> bool:
    """Whether `clone` was called by a TransformedEnv, which is how one re-seats its transforms.

    Adding a transform does that, as does wrapping the env; the clone then goes on with training.
    """
    frame = sys._getframe(1)
    while frame.f_code.co_name == "clone" and frame.f_back is not None:
        frame = frame.f_back
    is_torchrl = frame.f_globals.get("__name__") == TransformedEnv.__module__
    return is_torchrl and isinstance(frame.f_locals.get("self"), TransformedEnv)


def _secure_finals(env: Any) -> None:
    """See that a Gymnasium vector env at the bottom gives each episode's last observation."""
    while isinstance(env, TransformedEnv):
        env = env.base_env
    if not isinstance(env, GymWrapper):
        return
    if getattr(env, "autoreset_mode", None) is AutoresetMode.NEXT_STEP:
        raise AgogError(
            "GymEnv(num_envs=...) gives zeros for an episode's last observation, and then a "
            "step that crosses the reset. Use SerialEnv or ParallelEnv"
        )
    if env.batch_size:
        copy_finals(env._env)


def _space(spec: Any) -> spaces.Space:
    if isinstance(spec, specs.OneHot):
        spec = spec.to_categorical_spec()
    shape, dtype = tuple(spec.shape), to_numpy(torch.empty(0, dtype=spec.dtype)).dtype
    if isinstance(spec, specs.MultiCategorical):
        return spaces.MultiDiscrete(np.broadcast_to(to_numpy(spec.nvec), shape))
    if isinstance(spec, specs.Categorical):
        sizes = np.full(shape, 2 if isinstance(spec, specs.Binary) else spec.space.n)
        return spaces.MultiDiscrete(sizes) if shape else spaces.Discrete(int(sizes))
    if isinstance(spec, specs.Bounded):
        return spaces.Box(to_numpy(spec.space.low), to_numpy(spec.space.high), shape, dtype.type)
    if isinstance(spec, specs.Unbounded):
        return (
            spaces.Box(0, 255, shape, np.uint8)
            if dtype == np.uint8
            else spaces.Box(-np.inf, np.inf, shape)
        )
    raise AgogError(f"agog cannot read a {type(spec).__name__} spec: leave it out of in_keys")
