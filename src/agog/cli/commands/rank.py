"""`agog rank`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agog.cli.options import Field, Known, ModelName
from agog.cli.output import AsJson, print_json, quiet_stdout
from agog.cli.reading import informed, report_problems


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
        from agog.selection.explanation import printable
        from agog.selection.items import Reader

        reader = Reader(field, whole)
        ranker = informed(model, reader, known)
        ranking = (ranker.playlist if playlist else ranker.rank)(reader.items(files))
    rows = (ranked.summary() for ranked in ranking)
    if as_json:
        print_json(list(rows))
    elif ranking:
        print("interestingness  bits/byte  verdict    path")
        for row in rows:
            figures = "{interestingness:15.3f}  {bits_per_byte:9.3f}  {verdict:9}".format_map(row)
            print(f"{figures}  {printable(row['path'])}")
    report_problems(reader)
