"""The command line. Commands import the rest of agog only when they run, so help is quick."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Annotated, Any

import typer

import agog
from agog.cli import commands
from agog.cli.output import INTERRUPTED, MISTAKE, complain
from agog.cli.terminal import guard_streams
from agog.errors import AgogError

UsageError: Any = typer.BadParameter.__base__  # Typer does not export it

app = typer.Typer(
    help="A curiosity engine: it pays a learner for compression progress.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in iter_modules(commands.__path__):
    found = import_module(f"{commands.__name__}.{module.name}")
    app.command(module.name, cls=getattr(found, "Parser", None))(found.command)


@app.callback(invoke_without_command=True)
def _alone(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version or context.invoked_subcommand is None:
        print(f"agog {agog.__version__}" if version else context.get_help())
        raise typer.Exit()


def main() -> None:
    guard_streams()
    # `module:Name` finds the user's files in the current folder, behind installed packages.
    sys.path.append(str(Path.cwd()))
    # NumPy does no large products here, and its idle threads would compete with PyTorch's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make a million lasting objects, and by default the collector keeps going over them.
    gc.set_threshold(20_000)
    try:
        sys.exit(app(prog_name="agog", standalone_mode=False) or 0)
    except typer.Abort:  # standard input ended
        sys.exit(INTERRUPTED)
    except UsageError as error:
        path = error.ctx.command_path if error.ctx else "agog"
        complain(f"{error.format_message()}\nSee: {path} --help")
    except (AgogError, OSError) as error:
        complain(error)
    sys.exit(MISTAKE)
