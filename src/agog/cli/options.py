"""Options that mean the same in several commands. Each is declared here, once."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from agog.errors import AgogError
from agog.settings import read_count


def count(text: str | int) -> int:
    """`read_count`, with an error that Typer shows beside the option's name."""
    try:
        return read_count(str(text))
    except AgogError as error:
        raise BadParameter(str(error)) from None


def counted(help: str) -> Any:
    """An option for a number that can be large, such as --steps."""
    return Option(help=help, parser=count, metavar="COUNT")


def plotted(help: str, *names: str) -> Any:
    """An option that names a plot's file, which is checked before the work starts."""
    return Option(*names, help=f"The plot's .svg or .png file. {help}".strip(), callback=_plot_file)


def _plot_file(path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() not in (".svg", ".png"):
        raise AgogError(f"a plot's file must end in .svg or .png, not {path.name!r}")
    return path


Seed = Annotated[int, Option(help="Seeds every random choice.")]
# None means not given, for commands whose --resume keeps the first value.
FixedSeed = Annotated[int | None, Option(help="Seeds every random choice. [default: 0]")]
Out = Annotated[Path | None, Option(help="A new folder for the run. [default: under runs/]")]
Resume = Annotated[Path | None, Option(help="Go on with the run in this folder.")]
Minutes = Annotated[float | None, Option(help="Stop a run after this long.")]
Workers = Annotated[int | None, Option(help="Local processes. [default: one a core]")]
Success = Annotated[
    str | None, Option(help="What counts as success: info:KEY, terminated, or a return to reach.")
]
UntilReturn = Annotated[
    float | None, Option(help="Stop once fresh episodes confirm this mean return.")
]
Overrides = Annotated[
    list[str] | None, Option("--set", help="Override a setting: name=value. Repeatable.")
]
Known = Annotated[
    list[Path] | None,
    Option(readable=False, help="A file or folder that is learned first. Repeatable."),
]
Field = Annotated[str | None, Option(help="The field of CSV and JSON Lines to read.")]
ModelName = Annotated[
    str | None, Option("--model", help="A Hugging Face causal language model, or its folder.")
]


def assigned(assignments: list[str] | None) -> dict[str, Any] | None:
    """Read each `name=value`, or return None if there are none."""
    values = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not equals:
            raise AgogError(f"--set takes name=value, not {assignment!r}")
        try:
            values[name] = json.loads(text.lower())
        except ValueError:
            values[name] = _number_or_text(text)
    return values or None


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
