"""Ways to damage a stored file: in its bytes, or in what it says under a right checksum."""

from collections.abc import Mapping

import numpy as np

GONE = object()


def spoiled_bytes(data, rng):
    """Cut the file short, flip a bit, or overwrite a stretch with zeros or ones."""
    at, way = int(rng.integers(len(data))), rng.integers(4)
    if way == 0:
        return data[:at]
    patch = bytes([data[at] ^ 1 << rng.integers(8)]) if way == 1 else bytes([255 * (way - 2)] * 8)
    return (data[:at] + patch + data[at + len(patch) :])[: len(data)]


def changes(state, place=()):
    """List each (place, stand-in) that would put one wrong thing in nested state."""
    found = [(place, wrong) for wrong in _stand_ins(state)] if place else []
    if isinstance(state, Mapping | list | tuple):
        keys = list(state) if isinstance(state, Mapping) else range(min(len(state), 4))
        found += [change for key in keys for change in changes(state[key], (*place, key))]
    return found


def changed(state, place, wrong):
    """A copy of the state with one change."""
    if not place:
        return wrong
    state = dict(state) if isinstance(state, Mapping) else list(state)
    if len(place) == 1 and wrong is GONE:
        del state[place[0]]
    else:
        state[place[0]] = changed(state[place[0]], place[1:], wrong)
    return state


def _stand_ins(value):
    yield from (GONE, None, "text")
    if isinstance(value, np.ndarray):
        yield np.zeros_like(value, np.int8 if value.dtype.kind == "f" else np.float32)
        yield value[None]
        for axis, side in enumerate(value.shape):
            yield np.zeros(
                (*value.shape[:axis], 1 if side == 0 else side // 2, *value.shape[axis + 1 :]),
                value.dtype,
            )
        if value.dtype.kind == "f" and value.size:
            yield np.full_like(value, np.nan)
        if value.dtype.kind in "iu" and value.size:
            yield np.full_like(value, np.iinfo(value.dtype).max // 2)
            yield np.full_like(value, np.iinfo(value.dtype).min // 2)
    elif isinstance(value, int | float):
        yield from (-(2**40), 2**40, 0.5)
    elif isinstance(value, Mapping | list | tuple):
        yield from ([], {}, [[]], 3)
