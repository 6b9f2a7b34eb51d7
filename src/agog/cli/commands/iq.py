"""`agog iq`."""

from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from agog.cli.options import Seed, Success, Workers, counted, plotted
from agog.cli.output import AsJson, print_json, quiet_stdout, show_plot
from agog.errors import AgogError, choose

TESTS = {name: f"{name}_test" for name in ("universal", "series", "domain")}
FLAGS = {"envs": "env", "complexities": "complexity"}
HUMAN_ITEMS = 12


def command(
    agents: Annotated[list[str], Argument(help="Built-in names, module:Name, hf:MODEL or runs.")],
    test: Annotated[str, Option(help="universal, series or domain.")] = "universal",
    steps: Annotated[int | None, counted("Universal: steps a run. [default: 1000]")] = None,
    programs: Annotated[int | None, counted("Universal: programs. [default: 2500]")] = None,
    workers: Workers = None,
    items: Annotated[int | None, Option(help="Series: items. [default: 200; 12 for human]")] = None,
    env: Annotated[
        list[str] | None, Option(help="Domain: a task. Repeatable. [default: the runs' own]")
    ] = None,
    situations: Annotated[int | None, Option(help="Domain: seeds a task. [default: 10]")] = None,
    repeats: Annotated[int | None, Option(help="Domain: episodes a seed. [default: 10]")] = None,
    weights: Annotated[str | None, Option(help="Domain: declared, compressed or entropy.")] = None,
    complexity: Annotated[
        list[float] | None, Option(help="Domain: a task's declared bits. One for each task.")
    ] = None,
    success: Success = None,
    timeout: Annotated[
        float | None, Option(help="Seconds allowed for one step. [default: 10; 60 for series]")
    ] = None,
    plot: Annotated[Path | None, plotted("[default: under runs/, if there is a curve]")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Compare agents' intelligence, with 95% intervals."""
    function = choose("test", test, TESTS)
    if items is None and test == "series" and "human" in agents:
        items = HUMAN_ITEMS
    options = {"steps": steps, "programs": programs, "workers": workers, "items": items}
    more = {"envs": env, "situations": situations, "repeats": repeats, "weights": weights}
    rest = {"complexities": complexity, "success": success, "timeout": timeout}
    given = {k: v for k, v in {**options, **more, **rest}.items() if v is not None and v != []}

    with quiet_stdout():
        from agog import iq

        run = getattr(iq, function)
        for name in given.keys() - signature(run).parameters:
            raise AgogError(f"the {test} test has no --{FLAGS.get(name, name)}")
        scores = run(agents, seed=seed, **given)
    if as_json:
        print_json(scores.rows())
    else:
        print(_table(scores, 1 if test == "universal" else 3))
    _plot(scores, test, plot)


def _table(scores: Any, places: int) -> str:
    rows, width = scores.rows(), max(len("agent"), *map(len, scores.values))
    extras = [key for key in rows[0] if key not in ("agent", "score", "half_width")]
    lines = [f"{'agent':{width}}  {'score':>6}   {'95%':6}" + "".join(f"{k:>10}" for k in extras)]
    for row in rows:
        score = f"{row['score']:z6.{places}f} ± {row['half_width']:<6.{places}f}"
        lines.append(
            f"{row['agent']:{width}}  {score}" + "".join(f"{row[k]:10.3f}" for k in extras)
        )
    lines.append("")
    for row in scores.differences():
        gap = f"{row['difference']:.{places + 1}f} ± {row['half_width']:.{places + 1}f}"
        verdict = "" if row["clear"] else ": too close to call"
        lines.append(f"{row['ahead']} - {row['behind']} = {gap}{verdict}")
    weights = getattr(scores, "weights", {})
    if len(weights) > 1:
        lines += ["", *(f"{task} weighs {weight:.3f}" for task, weight in weights.items())]
    return "\n".join(line.rstrip() for line in lines).rstrip()


def _plot(scores: Any, test: str, path: Path | None) -> None:
    from agog.checkpoint.run_folder import RunFolder
    from agog.util import plots

    charts = [scores.chart()] if test == "series" else []
    if test == "domain" and next(iter(scores.weights)).endswith("agog.iq.streets:Streets-v0"):
        from agog.iq.streets import routes

        charts = [routes(name, played[0][0]) for name, played in scores.episodes.items()]
    if not charts and path is not None:
        names, means, widths = zip(*([*row.values()][:3] for row in scores.rows()), strict=True)
        low, high = ([m + side * w for m, w in zip(means, widths, strict=True)] for side in (-1, 1))
        bars = [plots.Series("", names, means, low, high)]
        charts = [plots.Chart(f"The {test} test", "", "score", bars, "bar")]
    if charts:
        show_plot(charts, path or RunFolder.named("iq").path / f"{test}.svg")
