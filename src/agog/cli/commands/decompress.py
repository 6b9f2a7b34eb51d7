"""`agog decompress`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agog.cli.output import AsJson, show


def command(
    file: Annotated[Path, Argument(help="What `agog compress` wrote.")],
    out: Annotated[Path | None, Option(help="A new folder. [default: FILE.restored]")] = None,
    as_json: AsJson = False,
) -> None:
    """Restore a compressed history, exactly."""
    from agog.history.compress import decompress

    show(decompress(file, out or Path(f"{file}.restored")), as_json)
