"""Says what stored data must look like. A right checksum proves only that it was written so.

A form is one of these:

    int, float, str, bool, None   such a value; a whole number is a float too
    object                        anything
    range, frozenset              one of its members
    [form]                        a list of any length
    (form, form)                  a list of just these
    {"key": form}                 a dict with at least these keys
    {str: form}                   a dict whose other keys all have this form
    Either(form, form), Array(dtype, *shape)
"""

import reprlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from agog.errors import AgogError

WHOLE = range(-(2**63), 2**63)
COUNT = range(2**62)
# What Python, NumPy and PyTorch raise at data of the wrong kind.
FAULTS = (ArithmeticError, AttributeError, LookupError, MemoryError, RuntimeError, TypeError)


class Misfit(AgogError):
    """Stored data is not what its format says. Takes the cause, then the keys to it."""

    @property
    def detail(self) -> str:
        cause, *place = self.args
        return f"{'.'.join(map(str, place)) or 'it'} {cause}"

    def __str__(self) -> str:
        return f"the saved state is damaged: {self.detail}"


class Either:
    def __init__(self, *forms: Any) -> None:
        self.forms = forms


class Array:
    """An array. A side of None has any length, and the dtype `float` either usual width.

    With `high`, its values lie from `low` to that. Both may be given for each last index.
    """

    def __init__(self, dtype: Any, *shape: int | None, low: Any = 0, high: Any = None) -> None:
        self.dtypes = [np.dtype(each) for each in (("f4", "f8") if dtype is float else (dtype,))]
        self.shape, self.low, self.high = shape, low, high

    def check(self, value: Any) -> None:
        fits = isinstance(value, np.ndarray) and value.dtype in self.dtypes
        fits = fits and value.ndim == len(self.shape)
        if not fits or any(self.shape[at] not in (None, n) for at, n in enumerate(value.shape)):
            sides = ", ".join("any" if side is None else str(side) for side in self.shape)
            raise Misfit(f"should be {self.dtypes[0]} [{sides}], not {_shown(value)}")
        if self.high is not None and not ((self.low <= value) & (value <= self.high)).all():
            raise Misfit("has values out of range")


def expect(value: Any, form: Any, *place: Any) -> None:
    """Raise unless `value` has this form. `place` is the keys that lead to it."""
    try:
        _check(value, form)
    except Misfit as error:
        raise Misfit(error.args[0], *place, *error.args[1:]) from None


def confirm(holds: Any, cause: str) -> None:
    """Raise unless something holds of stored data that no form can say."""
    if not holds:
        raise Misfit(cause)


@contextmanager
def within(*place: Any) -> Iterator[None]:
    """While stored data is taken apart, whatever it makes go wrong is a misfit at this place."""
    try:
        yield
    except Misfit as error:
        raise Misfit(error.args[0], *place, *error.args[1:]) from error.__cause__
    except AgogError:
        raise
    except KeyError as error:
        raise Misfit(f"lacks {error}", *place) from error
    except (*FAULTS, ValueError) as error:
        raise Misfit(f"cannot be read ({error or type(error).__name__})", *place) from error


@contextmanager
def naming(source: object, remedy: str = "") -> Iterator[None]:
    """Say which file a misfit is in."""
    try:
        yield
    except Misfit as error:
        advice = remedy and f". {remedy}"
        raise AgogError(f"{source} is damaged: {error.detail}{advice}") from error.__cause__


@contextmanager
def reading(source: object, remedy: str = "") -> Iterator[None]:
    """Like `within`, for a whole file, which the error names."""
    with naming(source, remedy), within():
        yield


def _check(value: Any, form: Any) -> None:
    if isinstance(form, Array):
        form.check(value)
    elif isinstance(form, Either):
        for option in form.forms[:-1]:
            with suppress(Misfit):
                return _check(value, option)
        _check(value, form.forms[-1])
    elif not _is_of_kind(value, form):
        raise Misfit(f"cannot be {_shown(value)}")
    elif isinstance(form, dict):
        parts = dict.fromkeys(value, form[str]) if str in form else {}
        for key, part in (parts | {key: form[key] for key in form if key is not str}).items():
            confirm(key in value, f"lacks {key!r}")
            expect(value[key], part, key)
    elif isinstance(form, list | tuple):
        for at, item in enumerate(value):
            expect(item, form[at % len(form)], at)


def _is_of_kind(value: Any, form: Any) -> bool:
    if isinstance(form, dict):
        return isinstance(value, Mapping)
    if isinstance(form, list | tuple):
        sized = isinstance(value, list | tuple)
        return sized and (isinstance(form, list) or len(value) == len(form))
    if isinstance(form, frozenset):
        return isinstance(value, str | int) and value in form
    if form is float and isinstance(value, float):
        return True
    if form in (int, float) or isinstance(form, range):
        return type(value) is int and value in (form if isinstance(form, range) else WHOLE)
    return value is None if form is None else isinstance(value, form)


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {list(value.shape)}"
    return reprlib.repr(value)
