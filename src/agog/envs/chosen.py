"""Cuts an environment's observations down to the parts that agog will read."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from agog.envs.returns import Rows, from_reset, from_step
from agog.spaces.minigrid import Picture, has_view, holds_codes
from agog.spaces.parts import Path, leaves_of, selected
from agog.transitions import map_leaves

# Stands for a Tuple's unused member, so that the others keep their places.
GAP: spaces.Space = spaces.Tuple(())


class Choice:
    """The parts of a space with these dotted names; without names, all of it."""

    def __init__(self, space: spaces.Space, keys: Sequence[str] | None) -> None:
        self.space, self._outline = space, None
        if keys is not None:
            self.space = _pruned(space, [*selected(dict(leaves_of(space, ())), keys)])
            self._outline = _outline(self.space)

    def pick(self, obs: Any) -> Any:
        """Cut down an observation, or a batch of them."""
        return _picked(obs, self._outline)


class Chosen(gym.Wrapper):
    """Shows only the parts with these dotted names."""

    def __init__(self, env: gym.Env, keys: Sequence[str]) -> None:
        super().__init__(env)
        self._choice = Choice(env.observation_space, keys)
        self.observation_space = self._choice.space

    def reset(self, **options: Any) -> tuple[Any, Any]:
        obs, info = from_reset(self.env.reset(**options))
        return self._choice.pick(obs), info

    def step(self, action: Any) -> Any:
        obs, *outcome = from_step(self.env.step(action))
        return self._choice.pick(obs), *outcome


class Plain(gym.Wrapper):
    """Returns checked arrays, numbers and flags, for a wrapper that computes with them."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._rows = Rows(env.observation_space, 1)

    def reset(self, **options: Any) -> tuple[Any, Any]:
        obs, info = from_reset(self.env.reset(**options))
        return self._plain(obs), info

    def step(self, action: Any) -> Any:
        obs, *outcome = from_step(self.env.step(action))
        return self._plain(obs), *outcome

    def _plain(self, obs: Any) -> Any:
        self._rows.put(0, obs)
        return map_leaves(lambda rows: rows[0].copy(), self._rows.batch)


def mark_picture(space: Any, look: Callable[[], Any]) -> None:
    """A small picture can have the very space of MiniGrid's codes. One look tells them apart."""
    if has_view(space):
        first = Rows(space, 1)
        first.put(0, look())
        if not holds_codes(first.batch["image"][0]):
            box = space["image"]
            space["image"] = Picture(box.low, box.high, dtype=box.dtype)


def _pruned(space: Any, paths: list[Path]) -> spaces.Space:
    if () in paths:
        return space
    below = {head: [path[1:] for path in paths if path[0] == head] for head, *_ in paths}
    if isinstance(space, spaces.Dict):
        return spaces.Dict(
            [(key, _pruned(space[key], below[key])) for key in space if key in below]
        )
    members = enumerate(space)
    return spaces.Tuple(_pruned(part, below[at]) if at in below else GAP for at, part in members)


def _outline(space: spaces.Space) -> Any:
    """The nesting as plain dicts and tuples, which are quicker to walk than spaces."""
    if isinstance(space, spaces.Dict):
        return {key: _outline(part) for key, part in space.items()}
    return tuple(map(_outline, space)) if isinstance(space, spaces.Tuple) else None


def _picked(obs: Any, outline: Any) -> Any:
    try:
        if isinstance(outline, dict):
            return {key: _picked(obs[key], inner) for key, inner in outline.items()}
        if isinstance(outline, tuple):
            return tuple(_picked(obs[at], inner) for at, inner in enumerate(outline))
    except (LookupError, TypeError):
        pass  # whoever reads it will name the part that is missing
    return obs
