"""The options that the resumable tools share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Out = Annotated[Path | None, Option(help="The folder for results. [default: under runs/]")]
Resume = Annotated[Path | None, Option(help="Go on with the work in this folder.")]
Minutes = Annotated[float | None, Option(help="Stop after this long.")]
FixedSeed = Annotated[int | None, Option(help="Seeds every random choice. [default: 0]")]
