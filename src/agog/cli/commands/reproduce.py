"""`agog reproduce`."""

import json
import math
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from agog import experiments
from agog.cli.output import AsJson, Seed, quiet_stdout, table
from agog.errors import AgogError

PLOTS = Path("reproductions")


def command(
    name: Annotated[str | None, Argument(help="An experiment. Without one, list them.")] = None,
    seed: Seed = 0,
    full: Annotated[bool, Option("--full", help="Run the longer version, if any.")] = False,
    plot: Annotated[
        Path | None, Option(help="A .svg or .png file. [default: reproductions/NAME.svg]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Rerun a published experiment against its targets. Exits with 1 on a miss."""
    if name is None:
        listing = [{"name": k, "summary": v} for k, v in experiments.summaries().items()]
        print(json.dumps(listing) if as_json else table([[*row.values()] for row in listing]))
        return
    plot = plot or PLOTS / f"{name}.svg"
    if plot.suffix.lower() not in (".svg", ".png"):
        raise AgogError(f"--plot must end in .svg or .png, not {plot.name!r}")

    with quiet_stdout():
        import torch

        torch.set_num_threads(1)  # the batches are small, and sums then repeat exactly
        outcome = experiments.reproduce(name, seed, full)
    if as_json:
        print(json.dumps([_as_json(result) for result in outcome.results]))
    else:
        print(table([["", "ours", "published", "target", ""], *map(_cells, outcome.results)]))
    if outcome.charts:
        from agog import plots

        plot.parent.mkdir(parents=True, exist_ok=True)
        plots.save(outcome.charts, plot)
        print(f"The plot is in {plot}", file=sys.stderr)
    if not all(result.passed for result in outcome.results):
        raise Exit(1)


def _as_json(result: experiments.Result) -> dict[str, Any]:
    value = float(result.value) if math.isfinite(result.value) else None
    passed = bool(result.passed)
    return {"name": result.name, "value": value, "target": result.target, "passed": passed}


def _cells(result: experiments.Result) -> list[str]:
    shown = [result.name, f"{result.value:,.7g}", result.published or ""]
    if result.target == experiments.NO_TARGET:
        return [*shown, "", ""]
    return [*shown, result.target, "met" if result.passed else "MISSED"]
