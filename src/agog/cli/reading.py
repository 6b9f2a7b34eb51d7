"""What `agog rank` and `agog explain` share: the known files, and those that cannot be read."""

from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from agog.cli.output import MISTAKE, complain

if TYPE_CHECKING:
    from agog.selection.items import Reader
    from agog.selection.ranking import Ranker


def informed(model: str | None, reader: "Reader", known: list[Path] | None) -> "Ranker":
    """Return a ranker that has learned the known files."""
    from agog.selection.observer import Observer
    from agog.selection.ranking import Ranker

    ranker = Ranker(Observer(model))
    for item in reader.items(known or []):
        ranker.learn(item)
    return ranker


def report_problems(reader: "Reader") -> None:
    from agog.selection.explanation import printable

    for problem in reader.problems:
        complain(printable(problem))
    if reader.problems:
        raise Exit(MISTAKE)
