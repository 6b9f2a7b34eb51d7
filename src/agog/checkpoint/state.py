"""Takes an object's changing state out as arrays and JSON values, and puts it back."""

from collections.abc import Mapping
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar

import numpy as np

from agog.checkpoint.forms import COUNT, Array, Either, expect, within
from agog.transitions import to_numpy

ITEMS = "$items"  # holds a dict whose keys JSON would turn into text
FRESH = {"$fresh": True}  # a migration gives this for a part that keeps its freshly built value


class Stateful:
    """An object whose changing state is the attributes that `saved` names, in it and its bases.

    They may be arrays, numbers, NumPy generators, PyTorch modules and optimisers, other Statefuls,
    and dataclasses, lists and dicts of these. Override `state` and `restore` for anything else.

    Compiled loops check no bounds. So in agog's own classes a stored value must be like the one
    that it replaces: of its type and shape, and a whole number not newly negative. Only what is
    empty may have grown: a list, or an array along its first empty axis.
    """

    saved: ClassVar[tuple[str, ...]] = ()

    def saved_forms(self) -> dict[str, Any]:
        """The forms of those saved attributes whose first values do not tell enough."""
        return {}

    def state(self) -> dict[str, Any]:
        return {name: capture(getattr(self, name)) for name in self._saved_names()}

    def restore(self, state: Mapping[str, Any]) -> None:
        names, forms = self._saved_names(), self.saved_forms()
        expect(state, dict.fromkeys(names, object))
        expect(state, {name: forms[name] for name in forms if not _is_fresh(state.get(name))})
        for name, base in names.items():
            with within(name):
                alike = _is_ours(base) and name not in forms
                setattr(self, name, restored(getattr(self, name), state[name], alike))

    def _saved_names(self) -> dict[str, type]:
        return {name: base for base in type(self).__mro__ for name in vars(base).get("saved", ())}


def capture(value: Any) -> Any:
    """Return the state of `value` as nested arrays and JSON values. Arrays are not copied."""
    if isinstance(value, Stateful):
        return value.state()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if hasattr(value, "state_dict"):
        return capture(value.state_dict())
    if is_dataclass(value):
        return {entry.name: capture(getattr(value, entry.name)) for entry in fields(value)}
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            return {ITEMS: capture(list(value.items()))}
        return {key: capture(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [capture(item) for item in value]
    if hasattr(value, "detach"):
        return to_numpy(value)
    return value.item() if isinstance(value, np.generic) else value


def restored(value: Any, state: Any, alike: bool = True) -> Any:
    """Load `state` into a freshly built `value`, and return it or its replacement.

    With `alike`, raise unless the state is like the value.
    """
    if _is_fresh(state):
        return value
    if isinstance(value, Stateful):
        value.restore(state)
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif hasattr(value, "param_groups"):  # an optimiser, which has no tensors until it steps
        value.load_state_dict(_as_tensors(restored(None, state, alike=False)))
    elif hasattr(value, "state_dict"):
        value.load_state_dict(restored(dict(value.state_dict()), state, alike))
    elif is_dataclass(value):
        names = [entry.name for entry in fields(value)]
        parts = restored({name: getattr(value, name) for name in names}, state, _is_ours(value))
        for name in names:
            setattr(value, name, parts[name])
    else:
        if alike:
            expect(state, _form_of(value))
        return _rebuilt(value, state, alike)
    return value


def _rebuilt(value: Any, state: Any, alike: bool) -> Any:
    if isinstance(state, Mapping):
        known = value if isinstance(value, dict) else {}
        parts = copy(known)  # a Counter or a defaultdict stays one
        parts.clear()
        for key, item in state[ITEMS] if ITEMS in state else state.items():
            key = _hashable(key)
            with within(key):
                parts[key] = restored(known.get(key), item, alike and key in known)
        return parts
    if isinstance(state, list):
        if not (isinstance(value, list | tuple) and len(value) == len(state)):
            return [restored(None, item, alike=False) for item in state]
        items = []
        for at, (fresh, item) in enumerate(zip(value, state, strict=True)):
            with within(at):
                items.append(restored(fresh, item, alike))
        return getattr(value, "_make", type(value))(items)
    if hasattr(value, "detach"):
        return value.new_tensor(state)
    return state.copy() if isinstance(state, np.ndarray) else state


def _form_of(value: Any) -> Any:
    """The form that a value's successors have. A container's items are judged one by one."""
    if isinstance(value, dict):
        return dict.fromkeys([key for key in value if isinstance(key, str)], object)
    if isinstance(value, list | tuple):
        return (object,) * len(value) or [object]
    if isinstance(value := capture(value), np.ndarray):
        shape: list[Any] = list(value.shape)
        if 0 in shape:
            shape[shape.index(0)] = None
        return Array(float if value.dtype.kind == "f" else value.dtype, *shape)
    if value is None:
        return Either(None, np.ndarray, float)
    return COUNT if type(value) is int and value >= 0 else type(value)


def _is_fresh(state: Any) -> bool:
    return isinstance(state, Mapping) and state.keys() == FRESH.keys()


def _is_ours(thing: Any) -> bool:
    return thing.__module__.startswith("agog.")


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _as_tensors(state: Any) -> Any:
    import torch

    if isinstance(state, dict):
        return {key: _as_tensors(item) for key, item in state.items()}
    return torch.from_numpy(state) if isinstance(state, np.ndarray) else state
