"""The reproductions. Each module here is one, and is found by its name.

A module's docstring begins with its summary, and it has `run(seed=0, full=False) -> Outcome`.
"""

import ast
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from agog.errors import choose
from agog.settings import checked

if TYPE_CHECKING:
    from agog.util.plots import Chart

NO_TARGET = "none"


@dataclass(frozen=True)
class Result:
    """One measured figure, beside its target and the paper's figure, if there is one."""

    name: str
    value: float
    target: str
    passed: bool
    published: str | None = None


@dataclass(frozen=True)
class Outcome:
    results: list[Result]
    charts: list["Chart"] = field(default_factory=list)


def at_least(name: str, value: float, low: float, published: str | None = None) -> Result:
    return Result(name, value, f">= {low:g}", value >= low, published)


def at_most(name: str, value: float, high: float, published: str | None = None) -> Result:
    return Result(name, value, f"<= {high:g}", value <= high, published)


def between(
    name: str, value: float, low: float, high: float, published: str | None = None
) -> Result:
    return Result(name, value, f"{low:g} to {high:g}", low <= value <= high, published)


def near(
    name: str, value: float, wanted: float, tolerance: float, published: str | None = None
) -> Result:
    passed = abs(value - wanted) <= tolerance
    return Result(name, value, f"{wanted:g} +- {tolerance:g}", passed, published)


def reported(name: str, value: float, published: str | None = None) -> Result:
    """A figure that is shown for comparison, and has no target."""
    return Result(name, value, NO_TARGET, True, published)


def summaries() -> dict[str, str]:
    """Each experiment's name and summary, read without importing it."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("[!_]*.py")):
        docstring = ast.get_docstring(ast.parse(path.read_bytes())) or ""
        found[path.stem.replace("_", "-")] = docstring.partition("\n")[0]
    return found


def reproduce(name: str, seed: int = 0, full: bool = False) -> Outcome:
    """Run the experiment of this name."""
    choose("experiment", name, summaries())
    module = import_module(f"{__name__}.{name.replace('-', '_')}")
    return module.run(seed=checked("seed", seed, int), full=full)
