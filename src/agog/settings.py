"""Checked settings: dataclasses whose fields users override by name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from decimal import Decimal
from numbers import Integral, Real
from pkgutil import resolve_name
from traceback import extract_tb
from typing import Any, TypeVar

from agog.errors import AgogError, choose, unknown

T = TypeVar("T")

MAX_COUNT = 2**62
_UNITS = {"k": "e3", "m": "e6"}
_KINDS = {bool: (bool, "true or false"), int: (Integral, "a whole number"), str: (str, "text")}


@dataclass(frozen=True)
class NoSettings:
    """For parts that have nothing to set."""


def setting(default: T, low: float = 0, high: float = math.inf, choices: tuple[str, ...] = ()) -> T:
    """Declare a field with its range or choices. The default's type is the field's type."""
    return field(default=default, metadata={"low": low, "high": high, "choices": choices})


def checked(
    name: str,
    value: Any,
    kind: type,
    low: float = 0,
    high: float = math.inf,
    choices: tuple[str, ...] = (),
) -> Any:
    """Return `value` as a plain `kind`, or raise if it is of another type or out of range."""
    accepted, wanted = _KINDS.get(kind, (Real, "a number"))
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise AgogError(f"{name} must be {wanted}, not {value!r}")
    plain = kind(value)
    if choices and plain not in choices:
        raise unknown(name, plain, choices)
    if kind in (int, float) and not (math.isfinite(plain) and low <= plain <= high):
        raise AgogError(f"{name} must be finite and between {low} and {high}, not {value!r}")
    return plain


def read_count(text: str) -> int:
    """Read a whole number, written as 2000000, 2e6, 2M or 2000k."""
    try:
        number = Decimal(text[:-1] + _UNITS.get(text[-1:].lower(), text[-1:]))
        if abs(number) <= MAX_COUNT and number == int(number):
            return int(number)
    except ArithmeticError:
        pass
    raise AgogError(f"{text!r} is not a whole number, such as 50000, 5e4 or 50k")


def configure(settings: type[T], overrides: Mapping[str, Any]) -> T:
    """Build a settings dataclass, refusing misspelt names and unfit values."""
    known = {entry.name: entry for entry in fields(settings)}  # type: ignore[arg-type]
    values = {}
    for name, value in overrides.items():
        entry = choose("setting", name, known)
        if "parse" in entry.metadata:  # a function that checks a value of any other kind
            values[name] = entry.metadata["parse"](value)
        else:
            values[name] = checked(name, value, type(entry.default), **entry.metadata)
    return settings(**values)


def resolve(kind: str, name: str, table: Mapping[str, str], base: type | None = None) -> Any:
    """Import what a built-in name stands for, or the user's own `module:Name`.

    With `base`, raise unless that is a subclass of it.
    """
    if ":" not in name:
        return resolve_name(choose(kind, name, table))
    try:
        found = resolve_name(name)
    except (Exception, SystemExit) as error:  # a user's module may do anything
        steps = [step for step in extract_tb(error.__traceback__) if step.name == "<module>"]
        place = f" ({steps[-1].filename}, line {steps[-1].lineno})" if steps else ""
        cause = f"{type(error).__name__}: {error}{place}"
        raise AgogError(f"cannot import the {kind} {name!r}: {cause}") from error
    if base is not None and not (isinstance(found, type) and base in found.__mro__[1:]):
        what = "is not a class" if not isinstance(found, type) else "does not derive from it"
        raise AgogError(
            f"the {kind} must be a subclass of {base.__module__}.{base.__name__}, "
            f"but {name!r} {what}"
        )
    return found
