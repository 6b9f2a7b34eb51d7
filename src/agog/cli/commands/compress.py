"""`agog compress`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agog.cli.output import AsJson, show


def command(
    run: Annotated[Path, Argument(help="A run's folder, or a history's.")],
    out: Annotated[Path | None, Option(help="The file. [default: RUN/history.agog]")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's transitions as one entropy-coded file."""
    from agog.history.compress import compress

    show(compress(run, out or run / "history.agog"), as_json)
