"""Checks and converts the arrays that users pass, naming the env and step at fault."""

from typing import Any

import numpy as np
from numba import njit

from agog.errors import AgogError
from agog.spaces.minigrid import is_view, with_known_codes
from agog.spaces.parts import Part
from agog.transitions import to_numpy


def numbers(values: Any, shape: tuple[int, ...], label: str) -> np.ndarray:
    """View `values` as an array of numbers with exactly this shape, or raise."""
    array = to_numpy(values)
    if array.dtype.kind not in "biuf":
        raise AgogError(f"{label} must be an array of numbers, not {type(values).__name__}")
    if array.shape != shape:
        raise AgogError(f"{label} has shape {array.shape}, but {shape} was expected")
    return array


def check_finite(values: np.ndarray, lead: tuple[int, ...], label: str) -> None:
    """Raise at the first NaN or infinity, naming its env and step."""
    finite = np.isfinite(values)
    if np.count_nonzero(finite) < finite.size:  # on one row, a quarter of the time of all()
        bad = ~finite
        raise AgogError(f"{label} holds {values[bad][0]}{_place(bad, len(lead))}")


def _place(bad: np.ndarray, lead_axes: int) -> str:
    index = np.argwhere(bad)[0][:lead_axes]
    axes = zip(("env", "step"), index[::-1], strict=False)
    return "".join(f", at {axis} {position}" for axis, position in axes)


def label_of(field: str, part: Part) -> str:
    return f"{field}[{part.name!r}]" if part.path else field


def write_codes(part: Part, values: np.ndarray, label: str, out: np.ndarray, start: int) -> None:
    """Check [..., components] values, and count them from 0 into `out`'s columns from `start`."""
    if _try_codes(part, values, out, start):
        return
    if is_view(part):
        values = with_known_codes(values.reshape(-1, *part.shape)).reshape(values.shape)
        if _try_codes(part, values, out, start):
            return
    bad = (values < part.low) | (values > part.high) | (values % 1 != 0)
    column = np.argwhere(bad)[0][-1]
    raise AgogError(
        f"{label} holds {values[bad][0]}{_place(bad, bad.ndim - 1)}; its space allows "
        f"whole numbers from {part.low[column]} to {part.high[column]}"
    )


def _try_codes(part: Part, values: np.ndarray, out: np.ndarray, start: int) -> bool:
    # Few types, since each is compiled by itself.
    kind = np.uint8 if values.itemsize == 1 and values.dtype.kind != "i" else np.float64
    rows = np.ascontiguousarray(values, np.int64 if values.dtype.kind == "i" else kind)
    return _write_codes(rows.reshape(len(out), len(part.low)), part.low, part.high, out, start)


@njit(cache=True, nogil=True)
def _write_codes(
    values: np.ndarray, low: np.ndarray, high: np.ndarray, out: np.ndarray, start: int
) -> bool:
    """Returns whether all were legal."""
    legal = True
    for row in range(len(values)):
        codes = out[row, start:]
        for at in range(len(low)):
            value = np.int64(values[row, at])
            legal &= (value == values[row, at]) & (value >= low[at]) & (value <= high[at])
            codes[at] = value - low[at]
    return legal


def as_pixels(part: Part, values: np.ndarray, label: str) -> np.ndarray:
    """Copy images as planes on a scale from 0 to 255: bytes, or floats if the part is unrounded."""
    high = float(part.high[0])
    if part.unrounded:
        # Noise, or centring on zero, may overshoot a Box. Much further out, the Box is wrong.
        if values.size and (values.min() < -high or values.max() > 2 * high):
            _refuse_pixels(part, values, (values < -high) | (values > 2 * high), label)
        return np.multiply(part.planes(values), 255 / high, dtype=np.float32, order="C")
    if part.dtype != "uint8":  # a stored layout, whose networks were trained on rounded values
        values = np.clip(np.rint(values * (255 / high)), 0, 255)
    elif values.dtype != np.uint8 and (bad := values != np.clip(np.rint(values), 0, 255)).any():
        _refuse_pixels(part, values, bad, label)
    return np.array(part.planes(values), np.uint8, order="C")


def _refuse_pixels(part: Part, values: np.ndarray, bad: np.ndarray, label: str) -> None:
    raise AgogError(
        f"{label} holds {values[bad][0]}{_place(bad, bad.ndim - len(part.shape))}; its space is "
        f"a picture of {part.dtype} from 0 to {part.high[0]:g}"
    )


def side_by_side(columns: list[np.ndarray], lead: tuple[int, ...], dtype: type) -> np.ndarray:
    if len(columns) > 1:
        return np.ascontiguousarray(np.concatenate(columns, -1, dtype=dtype, casting="unsafe"))
    return columns[0].astype(dtype, order="C") if columns else np.empty((*lead, 0), dtype)
