"""Makes a command of a benchmark in `agog.bench.measures`, from the signature of its function."""

import inspect
import sys
from itertools import groupby
from typing import Annotated, Any, get_args

import typer

from agog.bench import measures
from agog.cli.options import counted
from agog.cli.output import MISSED, AsJson, print_json, quiet_stdout, readable, table


def parser_of(name: str) -> Any:
    def command(**arguments: Any) -> None:
        as_json, rows = arguments.pop("as_json"), []
        with quiet_stdout():
            for row in measure(**arguments):  # some take hours, so each is shown as it comes
                print(", ".join(f"{k} {readable(v)}" for k, v in row.items()), file=sys.stderr)
                rows.append(row)
        if as_json:
            print_json({"suite": name, "rows": rows})
        else:
            print("\n\n".join(_table(keys, alike) for keys, alike in groupby(rows, list)))
        if not all(row.get("ok", True) for row in rows):
            raise typer.Exit(MISSED)

    with quiet_stdout():
        measure = measures.load(name)
    own = map(_for_typer, inspect.signature(measure).parameters.values())
    as_json = inspect.Parameter(
        "as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=AsJson
    )
    command.__signature__ = inspect.Signature([*own, as_json])  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(help=measures.summary(name))(command)
    return typer.main.get_command(app)


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, text = get_args(parameter.annotation)
    if parameter.kind is not parameter.KEYWORD_ONLY:
        declared = typer.Argument(help=text)
    else:
        declared = counted(text) if kind in (int, int | None) else typer.Option(help=text)
    return parameter.replace(annotation=Annotated[kind, declared])


def _table(keys: list[str], rows: Any) -> str:
    header = [key.replace("_", " ") for key in keys]
    return table([header, *([*map(readable, row.values())] for row in rows)])
