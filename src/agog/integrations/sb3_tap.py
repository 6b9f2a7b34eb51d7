"""Records the steps that a Stable-Baselines3 algorithm takes, and no others."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from agog.recorder import Recorder
from agog.transitions import Transitions
from agog.util.finals import copy_finals


@contextmanager
def hooked(target: Any, **methods: Callable[..., Any]) -> Iterator[None]:
    """Replace methods of one instance for a while. Each is given the original first."""
    own = {name: vars(target)[name] for name in methods if name in vars(target)}
    for name, method in methods.items():
        setattr(target, name, _Hook(method, getattr(target, name)))
    try:
        yield
    finally:
        for name in methods:
            delattr(target, name)
        vars(target).update(own)


class _Hook:
    def __init__(self, method: Callable[..., Any], original: Callable[..., Any]) -> None:
        self.method, self.original = method, original

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.method(self.original, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        # A callback may save the hooked object: it is saved without its hook.
        return getattr, (self.original.__self__, self.original.__name__)  # type: ignore[attr-defined]


class Tap(VecEnvWrapper):
    """Stands in for the model's env while it collects. The model's own chain gains no layer.

    Steps are recorded beneath VecNormalize, whose observations drift. A step that anyone else
    takes, such as an evaluation on the same env, counts as a manual reset.

    Attributes:
        source: The layer that is recorded.
        normaliser: The innermost VecNormalize, if there is one.
    """

    def __init__(self, env: VecEnv, task_reward: bool) -> None:
        super().__init__(env)
        self.task_reward = task_reward
        self.source, self.normaliser, layer = env, None, env
        while isinstance(layer, VecEnvWrapper):
            if isinstance(layer, VecNormalize):
                self.source, self.normaliser = layer.venv, layer
            layer = layer.venv
        copy_finals(env)
        self.recorder = Recorder("same_step")
        self._collecting = False
        self._actions: Any = None

    def listening(self) -> Any:
        """A context in which the source's resets and steps reach the recorder."""
        return hooked(
            self.source, reset=self._reset, step_async=self._send, step_wait=self._receive
        )

    def take(self) -> Transitions | None:
        return self.recorder.take() if len(self.recorder) else None

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        self._collecting = True
        try:
            obs, rewards, dones, infos = self.venv.step_wait()
        finally:
            self._collecting = False
        return obs, rewards if self.task_reward else np.zeros_like(rewards), dones, infos

    def _reset(self, reset: Callable[[], Any]) -> Any:
        obs = reset()
        self.recorder.reset(obs)
        return obs

    def _send(self, step_async: Callable[[Any], None], actions: Any) -> None:
        self._actions = actions
        step_async(actions)

    def _receive(self, step_wait: Callable[[], Any]) -> Any:
        obs, rewards, dones, infos = outcome = step_wait()
        if not (self._collecting and self.recorder.started):
            self.recorder.reset(obs)
            return outcome
        truncated, info = np.zeros(len(dones), bool), {}
        if dones.any():
            info["final_obs"] = [entry.get("terminal_observation") for entry in infos]
            truncated = dones & [entry.get("TimeLimit.truncated", False) for entry in infos]
        self.recorder.step(self._actions, obs, rewards, dones & ~truncated, truncated, info)
        return outcome
