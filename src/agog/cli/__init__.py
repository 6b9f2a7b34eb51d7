"""The command line. Commands import the rest of agog only when they run, so help is quick."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import typer

from agog.cli import commands
from agog.errors import AgogError

app = typer.Typer(
    help="A curiosity engine: it pays a learner for compression progress.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in iter_modules(commands.__path__):
    app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)


def main() -> None:
    # `module:Name` finds the user's files in the current folder, behind installed packages.
    sys.path.append(str(Path.cwd()))
    # NumPy does no large products here, and its idle threads would compete with PyTorch's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make a million lasting objects, and by default the collector keeps going over them.
    gc.set_threshold(20_000)
    try:
        app(prog_name="agog")
    except (AgogError, OSError) as error:
        print(f"agog: {error}", file=sys.stderr)
        sys.exit(2)
