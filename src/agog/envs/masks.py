"""Action masks: wherever an env gives them, they reach agog in `info["action_mask"]`."""

import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from agog.envs.faults import EnvError
from agog.envs.returns import from_reset, from_step
from agog.spaces import Layout
from agog.spaces.components import Components
from agog.transitions import to_numpy

KEY, METHOD = "action_mask", "action_masks"
ADVICE = "To train without masks, use --no-action-masks"


def flattened(mask: Any) -> np.ndarray:
    """One env's mask as a new flat array, with its parts in the order of the action's layout."""
    if isinstance(mask, Mapping):
        mask = [mask[key] for key in sorted(mask)]
    if isinstance(mask, list | tuple) and not all(map(np.isscalar, mask)):
        return np.concatenate([flattened(part) for part in mask])
    return to_numpy(mask).flatten()


def shows_mask(space: gym.Space) -> bool:
    return isinstance(space, gym.spaces.Dict) and KEY in space.spaces


def with_masks(env: gym.Env) -> gym.Env:
    """Wrap an env if it has a method `action_masks`, or a mask in its observation."""
    asked = env.has_wrapper_attr(METHOD) and callable(env.get_wrapper_attr(METHOD))
    return MaskInInfo(env, asked) if asked or shows_mask(env.observation_space) else env


class MaskInInfo(gym.Wrapper):
    """Copies the mask to `info`: from `action_masks()` if it is `asked`, or the observation."""

    def __init__(self, env: gym.Env, asked: bool) -> None:
        super().__init__(env)
        self._ask = env.get_wrapper_attr(METHOD) if asked else None

    def reset(self, **options: Any) -> tuple[Any, Any]:
        obs, info = from_reset(self.env.reset(**options))
        return obs, self._told(obs, info)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = from_step(self.env.step(action))
        over = terminated or truncated  # a finished env need not be able to answer
        return obs, reward, terminated, truncated, info if over else self._told(obs, info)

    def _told(self, obs: Any, info: Mapping) -> dict:
        mask = self._ask() if self._ask else obs.get(KEY) if isinstance(obs, Mapping) else None
        return {**info, KEY: None if mask is None else flattened(mask)}


class ActionMasks:
    """Checks masks against an action space, and actions against masks.

    A checked mask is bool [env, each value of each categorical part of the action].

    Attributes:
        seen: Whether `read` has met a mask. From then on it always returns one.
    """

    def __init__(self, actions: Layout, enabled: bool = True) -> None:
        self.actions, self.offsets = actions, actions.shape.offsets
        self.enabled, self.seen = enabled and bool(actions.shape.sizes), False

    def read(self, info: Mapping[str, Any], ignored: np.ndarray) -> np.ndarray | None:
        """The masks in a vector environment's `info`. `ignored` rows may do anything."""
        if self.enabled and KEY in info:
            self.seen = True
            return self.checked(info[KEY], ignored)
        return np.ones((len(ignored), self.offsets[-1]), bool) if self.seen else None

    def one(self, mask: Any) -> np.ndarray | None:
        """One env's mask, if there is one, as a checked batch of one."""
        return (
            self.checked([mask], np.zeros(1, bool)) if self.enabled and mask is not None else None
        )

    def checked(self, masks: Sequence[Any], ignored: np.ndarray) -> np.ndarray:
        """Check each env's mask. None allows everything."""
        values = np.ones((len(ignored), self.offsets[-1]))
        for env in np.flatnonzero(~ignored).tolist():
            if (mask := masks[env]) is not None:
                usual = type(mask) is np.ndarray and mask.dtype.kind in "biuf"
                fits = usual and mask.shape == values.shape[1:]
                values[env] = mask if fits else self._converted(mask, env)
        if not values.min() >= 0:
            env, at = np.argwhere(~(values >= 0))[0]
            raise _refused(env, f"holds {values[env, at]}, not 1 for allowed or 0 for forbidden")
        allowed = values > 0
        if not (possible := np.logical_or.reduceat(allowed, self.offsets[:-1], 1)).all():
            env, part = np.argwhere(~possible)[0]
            where = f" in part {part} of the action" if possible.shape[1] > 1 else ""
            raise _refused(env, f"allows nothing{where}, though its episode has not ended")
        return allowed

    def legal(
        self, action: Components, mask: np.ndarray | None, rng: np.random.Generator | None = None
    ) -> Components:
        """Replace each forbidden choice by the first allowed one, or with `rng` by any.

        Returns `action` itself if all of it is allowed.
        """
        if mask is None:
            return action
        allowed = mask[np.arange(len(mask))[:, None], action.categories + self.offsets[:-1]]
        if allowed.all():
            return action
        categories = action.categories.copy()
        for env, part in np.argwhere(~allowed).tolist():
            (choices,) = mask[env, self.offsets[part] : self.offsets[part + 1]].nonzero()
            categories[env, part] = choices[0] if rng is None else rng.choice(choices)
        return Components(categories, action.reals)

    def _converted(self, mask: Any, env: int) -> np.ndarray:
        flat, sizes = np.array(None), self.actions.shape.sizes
        with suppress(ValueError, TypeError):
            flat = flattened(mask)
        if flat.dtype.kind not in "biuf":
            raise _refused(env, f"is {reprlib.repr(mask)}, not an array of flags")
        if len(flat) != sum(sizes):
            parts = f" in {len(sizes)} parts" if len(sizes) > 1 else ""
            raise _refused(
                env, f"has length {len(flat)}, but the action has {sum(sizes)} values{parts}"
            )
        return flat


def _refused(env: int, fault: str) -> EnvError:
    return EnvError(f"the action mask of env {env} {fault}. {ADVICE}")
