"""`agog reproduce`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from agog import experiments
from agog.cli.options import Seed, plotted
from agog.cli.output import MISSED, AsJson, print_json, quiet_stdout, show_plot, table

PLOTS = Path("reproductions")


def command(
    name: Annotated[str | None, Argument(help="An experiment. Without one, list them.")] = None,
    seed: Seed = 0,
    full: Annotated[bool, Option("--full", help="Run the longer version, if any.")] = False,
    plot: Annotated[Path | None, plotted("[default: reproductions/NAME.svg]")] = None,
    as_json: AsJson = False,
) -> None:
    """Rerun a published experiment against its targets. Exits with 1 on a miss."""
    if name is None:
        listing = [{"name": k, "summary": v} for k, v in experiments.summaries().items()]
        if as_json:
            print_json(listing)
        else:
            print(table([[*row.values()] for row in listing]))
        return

    with quiet_stdout():
        import torch

        torch.set_num_threads(1)  # the batches are small, and sums then repeat exactly
        outcome = experiments.reproduce(name, seed, full)
    if as_json:
        print_json([_as_json(result) for result in outcome.results])
    else:
        print(table([["", "ours", "published", "target", ""], *map(_cells, outcome.results)]))
    if outcome.charts:
        show_plot(outcome.charts, plot or PLOTS / f"{name}.svg")
    if not all(result.passed for result in outcome.results):
        raise Exit(MISSED)


def _as_json(result: experiments.Result) -> dict[str, Any]:
    value, passed = float(result.value), bool(result.passed)
    return {"name": result.name, "value": value, "target": result.target, "passed": passed}


def _cells(result: experiments.Result) -> list[str]:
    shown = [result.name, f"{result.value:,.7g}", result.published or ""]
    if result.target == experiments.NO_TARGET:
        return [*shown, "", ""]
    return [*shown, result.target, "met" if result.passed else "MISSED"]
