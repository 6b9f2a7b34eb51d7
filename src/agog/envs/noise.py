"""Noise for any environment, to test that a reward is not fooled. Each kind works on a batch."""

from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from agog.engine.hashing import scrambled
from agog.errors import AgogError, choose
from agog.spaces import MINIGRID_CODES, Layout, Part, is_minigrid, joined_box
from agog.transitions import map_leaves

CELLS = 16
DRIFT = 0.05  # a step's chance of moving a category, or its deviation for a real
STICKINESS = 0.25


class Noise:
    """Leaves a batch of envs with these single-env spaces as it is."""

    def __init__(self, observations: spaces.Space, actions: spaces.Space, num_envs: int) -> None:
        self.observation_space, self.action_space = observations, actions
        self.rng = np.random.default_rng()
        self.idle = np.zeros(num_envs, bool)  # where the last action must do nothing in the world
        self.age = np.zeros(num_envs, np.int64)

    def act(self, actions: Any) -> Any:
        """Return the actions for the envs themselves."""
        return actions

    def allow(self, env: int, mask: np.ndarray) -> np.ndarray:
        """Take an env's flat mask for its next action, and return the agent's."""
        return mask

    def observe(self, obs: Any, restarted: np.ndarray) -> Any:
        """Return the observations for the agent."""
        self.age = (self.age + 1) * ~restarted
        return obs


class Static(Noise):
    """Adds components of the observation's own kind, and redraws them every step.

    A flat Box gets longer; a Dict gains the key "noise"; anything else becomes a Dict of "signal"
    and "noise".
    """

    def __init__(self, observations: spaces.Space, actions: spaces.Space, num_envs: int) -> None:
        added = _added_space(observations)
        super().__init__(_widened(observations, added), actions, num_envs)
        self.shape, self.dtype = added.shape, added.dtype
        # The number of values of each added component, or None for reals.
        self.sizes = getattr(added, "nvec", 256 if added.dtype == np.uint8 else None)
        self.values = self.draw(num_envs)

    def draw(self, count: int) -> np.ndarray:
        if self.sizes is None:
            return self.rng.standard_normal((count, *self.shape))
        return np.floor(self.rng.random((count, *self.shape)) * self.sizes)

    def move(self) -> None:
        self.values = self.draw(len(self.values))

    def observe(self, obs: Any, restarted: np.ndarray) -> Any:
        super().observe(obs, restarted)
        if restarted.any():
            self.values[restarted] = self.draw(int(restarted.sum()))
        self.move()
        if isinstance(self.observation_space, spaces.Box):
            return np.concatenate([obs, self.values], 1, dtype=self.observation_space.dtype)
        parts = obs if isinstance(obs, dict) else {"signal": obs}
        return {**parts, "noise": self.values.astype(self.dtype)}


class Remote(Static):
    """Redraws the added components on an extra action, or when an extra component is above 0."""

    def __init__(self, observations: spaces.Space, actions: spaces.Space, num_envs: int) -> None:
        super().__init__(observations, _with_button(actions), num_envs)
        self.pressed = self.idle

    def act(self, actions: Any) -> Any:
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            self.pressed = self.idle = actions == space.start + space.n - 1
            return actions
        self.pressed = actions[:, -1] > 0
        return actions[:, :-1]

    def allow(self, env: int, mask: np.ndarray) -> np.ndarray:
        if isinstance(self.action_space, spaces.Box):
            return mask
        # The button must not hide a mask that allows nothing.
        values = 1 if isinstance(self.action_space, spaces.Discrete) else 2
        return np.append(mask, [mask.any()] * values)

    def move(self) -> None:
        if self.pressed.any():
            self.values[self.pressed] = self.draw(int(self.pressed.sum()))
            self.pressed = np.zeros_like(self.pressed)


class Drift(Static):
    """The added components wander slowly by themselves."""

    def move(self) -> None:
        if self.sizes is None:
            self.values += DRIFT * self.draw(len(self.values))
        else:
            dice = self.rng.random(self.values.shape)
            self.values = (self.values + (dice < DRIFT / 2) - (dice > 1 - DRIFT / 2)) % self.sizes


class Clock(Static):
    """The nth added component counts every nth step of the episode."""

    def move(self) -> None:
        ticks = self.age[:, None] // np.arange(1, prod(self.shape) + 1)
        ticks = ticks.reshape(self.values.shape).astype(float)
        self.values = ticks / 100 if self.sizes is None else ticks % self.sizes


class Region(Noise):
    """Scrambles the first third of the observation's largest array, in a tenth of the situations.

    A situation is the value of that array, with each real rounded to a tenth of its range.
    """

    def __init__(self, observations: spaces.Space, actions: spaces.Space, num_envs: int) -> None:
        super().__init__(observations, actions, num_envs)
        self.part = _largest_part(observations)
        size = prod(self.part.shape)
        low, high = np.broadcast_to(self.part.low, size), np.broadcast_to(self.part.high, size)
        self.whole = not self.part.dtype.startswith("float")
        bounded = high - low < 1e30
        self.low = np.where(bounded, low, np.clip(-1, low, high))
        self.range = np.where(bounded, high, np.clip(1, low, high)) - self.low + self.whole
        self.salts = scrambled(np.arange(1, size + 1, dtype=np.uint64))

    def observe(self, obs: Any, restarted: np.ndarray) -> Any:
        obs = array = map_leaves(np.array, obs)
        for key in self.part.path:
            array = array[key]
        flat = array.reshape(len(array), -1)
        cells = flat if self.whole else np.floor(10 * (flat - self.low) / (self.range + 1e-30))
        situations = scrambled(cells.astype(np.int64).view(np.uint64) @ self.salts)
        (rows,) = np.nonzero((situations >> np.uint64(32)) % 10 == 0)
        third = -(-flat.shape[1] // 3)
        values = self.low[:third] + self.rng.random((len(rows), third)) * self.range[:third]
        flat[rows, :third] = np.floor(values) if self.whole else values
        return obs


class Sticky(Noise):
    """Repeats the previous action a quarter of the time, where that is allowed."""

    def __init__(self, observations: spaces.Space, actions: spaces.Space, num_envs: int) -> None:
        super().__init__(observations, actions, num_envs)
        self.layout, self.forbidden = Layout.of_actions(actions), np.zeros(num_envs, bool)
        self.previous: Any = None

    def allow(self, env: int, mask: np.ndarray) -> np.ndarray:
        offsets = self.layout.shape.offsets
        if self.age[env] and len(mask) == offsets[-1]:
            own = self.layout.split(map_leaves(lambda rows: rows[env], self.previous), ())
            self.forbidden[env] = not mask[own.categories + offsets[:-1]].all()
        return mask

    def act(self, actions: Any) -> Any:
        stuck = (self.rng.random(len(self.age)) < STICKINESS) & (self.age > 0)
        stuck &= ~self.forbidden
        self.forbidden[:] = False

        def stick(new: np.ndarray, old: np.ndarray) -> np.ndarray:
            return np.where(stuck.reshape(-1, *[1] * (new.ndim - 1)), old, new)

        self.previous = map_leaves(
            stick, actions, actions if self.previous is None else self.previous
        )
        return self.previous


KINDS = {kind.__name__.lower(): kind for kind in (Static, Remote, Drift, Clock, Region, Sticky)}


def make_noise(
    kind: str, observations: spaces.Space, actions: spaces.Space, num_envs: int
) -> Noise:
    return choose("noise", kind, KINDS)(observations, actions, num_envs)


def _largest_part(observations: spaces.Space) -> Part:
    return max(Layout.of_observations(observations).parts, key=lambda part: prod(part.shape))


def _added_space(observations: spaces.Space) -> Any:
    largest = _largest_part(observations)
    if largest.kind == "image":
        return spaces.Box(0, 255, (CELLS, CELLS, 3), np.uint8)
    if is_minigrid(observations):
        return spaces.MultiDiscrete(list(MINIGRID_CODES * CELLS))
    if largest.kind == "categories":
        return spaces.MultiDiscrete([min(int((largest.high - largest.low).max()) + 1, 16)] * CELLS)
    return spaces.Box(-np.inf, np.inf, (CELLS,), np.float32)


def _widened(observations: spaces.Space, added: spaces.Space) -> spaces.Space:
    if isinstance(observations, spaces.Dict):
        if "noise" in observations.spaces:
            raise AgogError("cannot add noise: the observation already has a key named 'noise'")
        return spaces.Dict({**observations, "noise": added})
    return joined_box(observations, added) or spaces.Dict(signal=observations, noise=added)


def _with_button(actions: spaces.Space) -> spaces.Space:
    if isinstance(actions, spaces.Discrete):
        return spaces.Discrete(int(actions.n) + 1, start=int(actions.start))
    if isinstance(actions, spaces.MultiDiscrete) and actions.nvec.ndim == 1:
        return spaces.MultiDiscrete([*actions.nvec, 2], start=[*actions.start, 0])
    if longer := joined_box(actions, spaces.Box(-1, 1, (1,))):
        return longer
    raise AgogError(f"remote noise needs Discrete, or flat Box or MultiDiscrete actions: {actions}")
