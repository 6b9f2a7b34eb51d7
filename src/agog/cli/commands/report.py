"""`agog report`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agog.cli.output import AsJson, show


def command(
    runs: Annotated[list[Path], Argument(help="Folders of runs, or of histories.")],
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    as_json: AsJson = False,
) -> None:
    """Write one page on what these runs did and what they found interesting."""
    from agog.report import write_report

    result = write_report(runs, out)
    if not as_json:
        for run in result.pop("runs"):
            for line in (*run["diagnosis"], *run["missing"]):
                print(f"{run['run']}: {line}", file=sys.stderr)
    show(result, as_json)
