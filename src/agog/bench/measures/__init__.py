"""One module for each benchmark that is not a sweep. `agog bench NAME` runs its `measure`.

A module's name, with hyphens, is the benchmark's, and the first line of its docstring is its help.
The parameters of `measure` are its arguments, and the keyword-only ones its options, each written
`Annotated[type, "help"]`. It yields rows of figures. One whose "ok" is false has missed a target.
"""

import ast
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Rows = Iterator[Row]

FILES = {
    path.stem.replace("_", "-"): path for path in sorted(Path(__file__).parent.glob("[!_]*.py"))
}


def summary(name: str) -> str:
    """Read from the source, since importing a benchmark takes seconds."""
    return (ast.get_docstring(ast.parse(FILES[name].read_bytes())) or "").partition("\n")[0]


def load(name: str) -> Callable[..., Rows]:
    return import_module(f"{__name__}.{FILES[name].stem}").measure
