"""`agog rank`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from agog.cli.output import AsJson, quiet_stdout

if TYPE_CHECKING:
    from agog.data.items import Reader
    from agog.data.ranking import Ranker

Known = Annotated[
    list[Path] | None,
    Option(readable=False, help="A file or folder that is learned first. Can be repeated."),
]
Field = Annotated[str | None, Option(help="The field of CSV and JSON Lines to read.")]
ModelName = Annotated[
    str | None, Option("--model", help="A Hugging Face causal language model, or its folder.")
]


def command(
    files: Annotated[list[Path], Argument(readable=False, help="Files and folders to rank.")],
    known: Known = None,
    playlist: Annotated[
        bool, Option("--playlist", help="Learn each pick before choosing the next.")
    ] = False,
    field: Field = None,
    whole: Annotated[
        bool, Option("--whole", help="Rank a CSV or JSON Lines file as one item, not by rows.")
    ] = False,
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Say which files or rows are worth learning next, best first."""
    with quiet_stdout():
        from agog.data.explanation import printable
        from agog.data.items import Reader

        reader = Reader(field, whole)
        ranker = informed(model, reader, known)
        ranking = (ranker.playlist if playlist else ranker.rank)(reader.items(files))
    rows = (ranked.summary() for ranked in ranking)
    if as_json:
        print(json.dumps(list(rows)))
    elif ranking:
        print("interestingness  bits/byte  verdict    path")
        for row in rows:
            figures = "{interestingness:15.3f}  {bits_per_byte:9.3f}  {verdict:9}".format_map(row)
            print(f"{figures}  {printable(row['path'])}")
    report_problems(reader)


def informed(model: str | None, reader: "Reader", known: list[Path] | None) -> "Ranker":
    """Return a ranker that has learned the known files."""
    from agog.data.observer import Observer
    from agog.data.ranking import Ranker

    ranker = Ranker(Observer(model))
    for item in reader.items(known or []):
        ranker.learn(item)
    return ranker


def report_problems(reader: "Reader") -> None:
    from agog.data.explanation import printable

    for problem in reader.problems:
        print(f"agog: {printable(problem)}", file=sys.stderr)
    if reader.problems:
        raise Exit(2)
