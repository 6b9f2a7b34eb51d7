"""Checked settings: dataclasses whose fields users override by name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pkgutil import resolve_name
from typing import Any, TypeVar

from agog.errors import AgogError, choose, unknown

T = TypeVar("T")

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


def configure(settings: type[T], overrides: Mapping[str, Any]) -> T:
    """Build a settings dataclass, refusing misspelt names and unfit values."""
    known = {entry.name: entry for entry in fields(settings)}  # type: ignore[arg-type]
    values = {}
    for name, value in overrides.items():
        entry = choose("setting", name, known)
        values[name] = checked(name, value, type(entry.default), **entry.metadata)
    return settings(**values)


def resolve(kind: str, name: str, table: Mapping[str, str]) -> Any:
    """Import what a built-in name stands for, or the user's own `module:Name`."""
    if ":" not in name:
        return resolve_name(choose(kind, name, table))
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise AgogError(f"cannot import the {kind} {name!r}: {error}") from error
