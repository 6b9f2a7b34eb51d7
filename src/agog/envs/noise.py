"""Noise added to any environment, to test that a reward is not fooled."""

from math import prod
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from agog.errors import AgogError
from agog.settings import checked
from agog.spaces import MINIGRID_CODES, Layout, is_minigrid
from agog.transitions import map_leaves

KINDS = ("static", "remote")
CELLS = 16
MINIGRID_IDLE = 6  # the action "done", which does nothing


class Noise:
    """Adds one kind of noise to a batch of envs with these single-env spaces.

    The added components are of the observation's own kind. A flat Box gets longer; a Dict gains
    the key "noise"; anything else becomes a Dict of "signal" and "noise".
    """

    def __init__(
        self, kind: str, observations: spaces.Space, actions: spaces.Space, num_envs: int
    ) -> None:
        self.kind = checked("noise", kind, str, choices=KINDS)
        self.rng = np.random.default_rng()
        self.inner_actions = actions
        self.added = _added_space(observations)
        self.observation_space = _widened(observations, self.added)
        self.action_space = _with_button(actions) if kind == "remote" else actions
        self.values = self._draw(num_envs)

    def act(self, actions: Any) -> tuple[Any, np.ndarray]:
        """Return the actions for the envs themselves, and where the remote was pressed."""
        if self.kind != "remote":
            return actions, np.zeros(len(self.values), bool)
        space = self.inner_actions
        if isinstance(space, spaces.Discrete):
            return actions, actions == space.start + space.n
        return actions[:, :-1], actions[:, -1] > 0

    def observe(self, obs: Any, pressed: np.ndarray, restarted: np.ndarray) -> Any:
        """Return a batch of observations with the noise added."""
        redrawn = pressed | restarted | (self.kind == "static")
        if redrawn.any():
            self.values[redrawn] = self._draw(int(redrawn.sum()))
        if isinstance(self.observation_space, spaces.Box):
            return np.concatenate([obs, self.values], 1, dtype=self.observation_space.dtype)
        return {**(obs if isinstance(obs, dict) else {"signal": obs}), "noise": self.values.copy()}

    def _draw(self, count: int) -> np.ndarray:
        space = self.added
        size = (count, *space.shape)
        if isinstance(space, spaces.MultiDiscrete):
            return (self.rng.random(size) * space.nvec).astype(space.dtype)
        if space.dtype == np.uint8:
            return self.rng.integers(256, size=size, dtype=np.uint8)
        return self.rng.standard_normal(size, np.float32)


class NoisyEnv(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds noise to one environment.

    A Discrete `remote` action leaves the world as it is. It takes a step of the time limit, and
    costs what the step before did, so it is no way out of a running cost.
    """

    def __init__(self, env: gym.Env, kind: str) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, kind=kind)
        super().__init__(env)
        self.noise = Noise(kind, env.observation_space, env.action_space, 1)
        self.observation_space = self.noise.observation_space
        self.action_space = self.noise.action_space
        self._idle = (
            MINIGRID_IDLE
            if is_minigrid_env(env) and env.action_space == spaces.Discrete(7)
            else None
        )
        self._limit = (env.spec and env.spec.max_episode_steps) or np.inf
        self._obs: Any = None
        self._age, self._cost = 0, 0.0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        if seed is not None:
            self.noise.rng = np.random.default_rng([seed, 1])
        self._obs, info = self.env.reset(seed=seed, options=options)
        self._age = 0
        return self._noisy(np.zeros(1, bool), restarted=True), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        actions, pressed = self.noise.act(map_leaves(_batch_of_one, action))
        action = map_leaves(_only_row, actions)
        waits = pressed[0] and isinstance(self.action_space, spaces.Discrete)
        if waits and self._idle is None:
            outcome: tuple = self._cost, False, False, {}
        else:
            self._obs, *outcome = self.env.step(self._idle if waits else action)  # type: ignore[assignment]
        reward, terminated, truncated, info = outcome
        self._age += 1
        self._cost = 0.0 if terminated else min(float(reward), 0.0)
        obs = self._noisy(pressed, restarted=False)
        return obs, reward, terminated, truncated or self._age >= self._limit, info

    def _noisy(self, pressed: np.ndarray, restarted: bool) -> Any:
        batch = map_leaves(_batch_of_one, self._obs)
        return map_leaves(_only_row, self.noise.observe(batch, pressed, np.array([restarted])))


def is_minigrid_env(env: gym.Env) -> bool:
    """Whether `env` is a MiniGrid world, under any wrappers."""
    return any(kind.__name__ == "MiniGridEnv" for kind in type(env.unwrapped).__mro__)


def _batch_of_one(values: Any) -> np.ndarray:
    return np.asarray(values)[None]


def _only_row(values: np.ndarray) -> Any:
    return values[0].item() if values.dtype.kind == "U" else values[0]


def _added_space(observations: spaces.Space) -> Any:
    largest = max(Layout.of_observations(observations).parts, key=lambda part: prod(part.shape))
    if largest.kind == "image":
        return spaces.Box(0, 255, (CELLS, CELLS, 3), np.uint8)
    if is_minigrid(observations):
        return spaces.MultiDiscrete(np.tile(MINIGRID_CODES, (CELLS, 1)))
    if largest.kind == "categories":
        return spaces.MultiDiscrete([min(int((largest.high - largest.low).max()) + 1, 16)] * CELLS)
    return spaces.Box(-np.inf, np.inf, (CELLS,), np.float32)


def _widened(observations: spaces.Space, added: spaces.Space) -> spaces.Space:
    if isinstance(observations, spaces.Dict):
        if "noise" in observations.spaces:
            raise AgogError("cannot add noise: the observation already has a key named 'noise'")
        return spaces.Dict({**observations, "noise": added})
    if _is_flat_box(observations) and _is_flat_box(added):
        return _longer(observations, added)
    return spaces.Dict(signal=observations, noise=added)


def _with_button(actions: spaces.Space) -> spaces.Space:
    if isinstance(actions, spaces.Discrete):
        return spaces.Discrete(int(actions.n) + 1, start=int(actions.start))
    if isinstance(actions, spaces.MultiDiscrete) and actions.nvec.ndim == 1:
        return spaces.MultiDiscrete([*actions.nvec, 2], start=[*actions.start, 0])
    if _is_flat_box(actions):
        return _longer(actions, spaces.Box(-1, 1, (1,)))
    raise AgogError(f"remote noise needs Discrete, or flat Box or MultiDiscrete actions: {actions}")


def _is_flat_box(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype.kind == "f"


def _longer(box: Any, tail: Any) -> spaces.Box:
    low, high = np.append(box.low, tail.low), np.append(box.high, tail.high)
    return spaces.Box(low.astype(box.dtype), high.astype(box.dtype), dtype=box.dtype)
