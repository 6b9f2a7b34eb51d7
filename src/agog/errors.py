"""The one way to report a user's mistake."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")


class AgogError(ValueError):
    """A mistake that the user can mend. Commands print it and exit with status 2."""


class MissingExtra(AgogError, ImportError):
    """An optional package is not installed."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> AgogError:
    """Return the error for a misspelt name, with the nearest names, or else all of them."""
    spellings = {choice.lower(): choice for choice in choices}
    near = [spellings[match] for match in get_close_matches(str(name).lower(), spellings)]
    if near:
        return AgogError(f"unknown {kind} {name!r}. Did you mean: {', '.join(near)}?")
    listing = f" Choose from: {', '.join(spellings.values())}." if 0 < len(spellings) <= 40 else ""
    return AgogError(f"unknown {kind} {name!r}.{listing}")


def choose(kind: str, name: str, table: Mapping[str, T]) -> T:
    """Look `name` up in `table`, or raise the error for a misspelt name."""
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    package = module.partition(".")[0]
    if find_spec(package) is None:
        raise MissingExtra(
            f"this needs {package}, which comes with the extra {extra!r}. "
            f'In a clone of agog, run: pip install ".[{extra}]"'
        )
    return import_module(module)
