"""The one record of experience that flows through agog."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces


def map_leaves(function: Callable[..., Any], *trees: Any) -> Any:
    """Apply `function` across the matching arrays of nested dicts and tuples."""
    first = trees[0]
    if type(first) is np.ndarray:  # the usual case, and much quicker to ask than Mapping
        return function(*trees)
    if isinstance(first, Mapping):
        return {key: map_leaves(function, *(tree[key] for tree in trees)) for key in first}
    if isinstance(first, tuple):
        return tuple(map_leaves(function, *group) for group in zip(*trees, strict=True))
    return None if first is None else function(*trees)


def batch_of_one(tree: Any) -> Any:
    """Give one env's value a leading env axis."""
    return map_leaves(lambda values: to_numpy(values)[None], tree)


def arranged(values: Any, space: spaces.Space | None) -> Any:
    """Use tuples just where the space has a Tuple: envs take any sequence for either kind.

    Without a space, `values` is a batch, so a tuple of bare numbers can only be one for each env.
    """
    if isinstance(space, spaces.Tuple):
        fits = np.iterable(values) and len(values) == len(space)  # type: ignore[arg-type]
        return tuple(map(arranged, values, space)) if fits else values
    if type(values) is np.ndarray:
        return values
    if isinstance(values, Mapping):
        parts = space.spaces if isinstance(space, spaces.Dict) else {}
        return {key: arranged(value, parts.get(key)) for key, value in values.items()}
    if isinstance(values, tuple):
        of_numbers = all(np.isscalar(value) and not isinstance(value, str) for value in values)
        if of_numbers if space is None else space.shape is not None:
            return np.array([to_numpy(value) for value in values])
    return values


def to_numpy(values: Any) -> np.ndarray:
    """View an array, a list or a tensor on any device as NumPy."""
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        narrow_float = values.is_floating_point() and values.element_size() < 4
        return (values.float() if narrow_float else values).numpy()
    return np.asarray(values)


@dataclass(kw_only=True)
class Transitions:
    """A block of steps. Each field is an array or tensor whose first axes are [time, env].

    A Dict observation is a dict of such arrays, and a Tuple observation a tuple of them.

    Attributes:
        obs: What the agent saw.
        action: The action as executed.
        next_obs: The true next observation: at an episode's end its last one, never a reset's.
        reward: The task's own reward.
        terminated: The episode ended by the task's rules.
        truncated: The episode was cut short.
        valid: False on filler rows, which are ignored. By default every row is valid.
        first: True where a manual reset came just before this row.
    """

    obs: Any
    action: Any
    next_obs: Any
    reward: Any
    terminated: Any
    truncated: Any
    valid: Any = None
    first: Any = None

    def __getitem__(self, index: Any) -> "Transitions":
        """Index every field alike: `steps[2:3]` is the third row, as a block."""
        return Transitions(**map_leaves(lambda values: values[index], vars(self)))

    @staticmethod
    def concatenate(blocks: Sequence["Transitions"]) -> "Transitions":
        """Join blocks of NumPy arrays along time."""
        return Transitions(**map_leaves(lambda *parts: np.concatenate(parts), *map(vars, blocks)))
