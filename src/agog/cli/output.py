"""How every command prints: results to standard output, and all else to standard error."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from agog.cli.terminal import as_text

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]

MISSED, MISTAKE, INTERRUPTED = 1, 2, 130  # the exit statuses


@contextmanager
def quiet_stdout() -> Iterator[None]:
    """Send what users' code and C libraries print to standard error."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def show(result: Mapping[str, Any], as_json: bool) -> None:
    """Print a result as JSON, or as one line for each key."""
    if as_json:
        print_json(result)
        return
    width = max(map(len, result))
    for key, value in result.items():
        print(f"{key.replace('_', ' '):{width}}  {readable(value)}")


def print_json(value: Any) -> None:
    """JSON has no NaN or infinity, so they become null."""
    text = json.dumps(value)
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None))
    print(text)


def complain(problem: object) -> None:
    print(as_text(f"agog: {problem}"), file=sys.stderr)


def show_plot(charts: Any, path: Path) -> None:
    """Save the charts, and say where."""
    from agog.util import plots

    plots.save(charts, path)
    print(f"The plot is in {path}", file=sys.stderr)


def readable(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else str(value)


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
