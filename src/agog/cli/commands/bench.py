"""`agog bench`."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from agog.bench import measures
from agog.cli.measuring import parser_of
from agog.cli.options import Minutes, Overrides, Success, UntilReturn, Workers, assigned, counted
from agog.cli.output import MISSED, AsJson, print_json, quiet_stdout, readable, show_plot, table
from agog.errors import AgogError, unknown
from agog.settings import checked

SUITE_HELP = (
    "quick, minigrid, noise, control, discrete, confirmed, pixels, steps, ablation, records, "
    "throughput, interfaces or rivals. These have their own arguments, as `agog bench NAME --help` "
    f"shows: {', '.join(measures.FILES)}."
)
MAX_SEEDS = 10_000

Texts = list[str] | None


class Parser(TyperCommand):
    """Hands the arguments of a benchmark that is not a sweep to that benchmark's own parser."""

    def make_context(
        self, info_name: Any, args: list[str], parent: Any = None, **extra: Any
    ) -> Any:
        if args and args[0] in measures.FILES:
            name, *rest = args
            return parser_of(name).make_context(f"{info_name} {name}", rest, parent, **extra)
        return super().make_context(info_name, args, parent, **extra)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Benchmarks with their own arguments"):
            formatter.write_dl([(name, measures.summary(name)) for name in measures.FILES])


def command(
    suite: Annotated[str, Argument(help=SUITE_HELP)],
    tasks: Annotated[
        Texts,
        Option(
            "--task",
            help="ID[+noise][@steps], in place of the suite's; or part of an interface's name. "
            "Repeatable.",
        ),
    ] = None,
    rewards: Annotated[
        Texts,
        Option("--reward", help="NAME[,setting=value...], in place of the suite's. Repeatable."),
    ] = None,
    seeds: Annotated[str | None, Option(help="Which seeds, such as 0-4 or 1,5,9.")] = None,
    steps: Annotated[int | None, counted("Stop each run here, unless its task says @.")] = None,
    minutes: Minutes = None,
    until_success: Annotated[
        float | None, Option(help="The rate of success that solves a task; 0 takes all the steps.")
    ] = None,
    until_return: UntilReturn = None,
    success: Success = None,
    overrides: Overrides = None,
    episodes: Annotated[int, Option(help="Episodes on the reference after a solved run.")] = 100,
    workers: Workers = None,
    ray: Annotated[str | None, Option(help="Run on the Ray cluster at this address.")] = None,
    out: Annotated[Path | None, Option(help="The sweep's folder. [default: bench/SUITE]")] = None,
    summary: Annotated[bool, Option("--summary", help="Show what is there; run nothing.")] = False,
    device: Annotated[str | None, Option(help="Where networks run. [default: cpu]")] = None,
    rlexplore_python: Annotated[str | None, Option(help="A Python that has rllte-core.")] = None,
    deir_python: Annotated[str | None, Option(help="A Python that runs DEIR's code.")] = None,
    deir_folder: Annotated[str | None, Option(help="A checkout of DEIR's code.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run tasks × rewards × seeds and show the medians. Run it again to go on after a stop."""
    sweeping = until_return is not None or any(
        (seeds, steps, minutes, until_success, success, overrides, workers, ray, summary)
    )
    if suite == "interfaces":
        if sweeping or any((rewards, out, device, rlexplore_python, deir_python, deir_folder)):
            raise AgogError("interfaces takes only --task and --json")
        _interfaces(tasks, as_json)
        return
    with quiet_stdout():
        from agog.bench.suites import SUITES

        if suite in measures.FILES:
            raise AgogError(f"put the name before the options: agog bench {suite} --help")
        if suite not in (*SUITES, "throughput"):
            raise unknown("suite", suite, [*SUITES, "throughput", "interfaces", *measures.FILES])
        out = out or Path("bench", suite)
        if suite == "throughput":
            from agog.bench import throughput

            if sweeping:
                raise AgogError(
                    "throughput takes only --task, --reward, --device and --rlexplore-python"
                )
            names = rewards or [*throughput.MODULES, "wonder"]
            loads = tasks or list(throughput.LOADS)
            rows = throughput.measure(loads, names, rlexplore_python, device or "cpu")
            report: dict[str, Any] = {"rows": rows, "failed": {}}
            charts, cells, plot = throughput.charts(rows), _speeds(rows), out / "throughput.svg"
        else:
            from agog.bench import summary as statistics
            from agog.bench.folder import BenchFolder
            from agog.bench.rivals import Homes
            from agog.bench.sweep import Sweep
            from agog.bench.workers import cores

            rules: dict[str, Any] = {} if success is None else {"success": success}
            if until_success is not None or until_return is not None:
                rules |= {"until_success": until_success or None, "until_return": until_return}
            if device is not None:
                overrides = [f"device={device}", *(overrides or ())]
            sweep = Sweep(
                _changed(SUITES[suite], tasks, rewards, seeds, steps, rules, overrides),
                BenchFolder(out),
                minutes,
                checked("episodes", episodes, int),
                Homes(rlexplore_python, deir_python, deir_folder),
                checked("workers", len(cores()) if workers is None else workers, int, low=1),
                ray,
                _tell,
            )
            if not summary:
                sweep.run()
            finished = sweep.results()
            if not finished and not sweep.failed:
                raise AgogError(f"{out} holds no finished run of this sweep")
            rows = statistics.summarise(finished)
            runs = [{k: v for k, v in result.items() if k != "curve"} for _, result in finished]
            report = {"rows": rows, "runs": runs, "failed": sweep.failed}
            charts, cells, plot = statistics.charts(finished), _medians(rows), out / "curves.svg"
        if charts:
            show_plot(charts, plot)
    if as_json:
        print_json({"suite": suite, **report})
    else:
        print(table(cells))
    if report["failed"]:
        raise Exit(MISSED)


def _interfaces(texts: Texts, as_json: bool) -> None:
    with quiet_stdout():
        from agog.bench.interfaces import runner
        from agog.bench.interfaces.cases import CASES

        names = runner.matching([runner.START_UP, *(case.name for case in CASES)], texts)
        rows = []
        for row in runner.measure([case for case in CASES if case.name in names]):
            trouble = row.get("failed") or row.get("skipped")
            print(f"{row['name']}: {trouble or 'done'}", file=sys.stderr, flush=True)
            rows.append(row)
        launches = runner.start_up() if runner.START_UP in names else []
    failed = {row["name"]: row["failed"] for row in rows if "failed" in row}
    if as_json:
        report = {"suite": "interfaces", "start_up": launches, "rows": rows, "failed": failed}
        print_json(report)
    else:
        print("\n\n".join(table(cells) for cells in _costs(launches, rows) if cells[1:]))
    if failed:
        raise Exit(MISSED)


def _costs(launches: list[dict[str, Any]], rows: list[dict[str, Any]]) -> list[list[list[str]]]:
    from agog.bench.interfaces.runner import SIZES

    def cells(row: dict[str, Any]) -> list[str]:
        small, usual = row["small"]["size"], row["usual"]["size"]
        cpu, wall, memory = (
            " / ".join(f"{row[size][key] * scale:,.0f}" for size in SIZES)
            for key, scale in (("cpu_seconds", 1000), ("seconds", 1000), ("megabytes", 1))
        )
        growth = "{time_growth:.1f}, {memory_growth:.1f}".format_map(row)
        return [row["name"], f"{small:,} / {usual:,} {row['unit']}", cpu, wall, memory, growth]

    header = ["interface", "small / usual input", "CPU ms", "wall ms", "MB", "growth: time, memory"]
    starts = [[r["name"], readable(r["cpu_seconds"]), readable(r["seconds"])] for r in launches]
    return [
        [["start-up", "CPU s", "wall s"], *starts],
        [header, *(cells(row) for row in rows if "usual" in row)],
    ]


def _changed(
    suite: Any,
    tasks: Texts,
    rewards: Texts,
    seeds: str | None,
    steps: int | None,
    rules: dict[str, Any],
    overrides: Texts,
) -> Any:
    from agog.bench.suites import Contender

    trials = []
    for text in tasks or [trial.name for trial in suite.trials]:
        limit = "" if steps is None or "@" in text else f"@{checked('steps', steps, int, low=1)}"
        trials.append(replace(suite.trial(text + limit), **rules))
    named = [text.split(",") for text in rewards or ()]
    contenders = [Contender(name, assigned(settings) or {}) for name, *settings in named]
    everywhere = assigned(overrides) or {}
    return replace(
        suite,
        trials=trials,
        contenders=[
            replace(c, settings={**everywhere, **c.settings})
            for c in contenders or suite.contenders
        ],
        seeds=suite.seeds if seeds is None else _seeds(seeds),
    )


def _seeds(text: str) -> tuple[int, ...]:
    seeds: list[int] = []
    for part in text.split(","):
        ends = re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", part)
        span = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0)
        if not span or span.stop - span.start > MAX_SEEDS:
            raise AgogError(f"--seeds takes up to {MAX_SEEDS:,} seeds, as 0-4 or 1,5,9: {text!r}")
        seeds += span
    return tuple(dict.fromkeys(seeds))


def _tell(job: Any, outcome: Any) -> None:
    if isinstance(outcome, str):
        text = f"FAILED. {outcome}"
    else:
        verdict = "solved" if outcome["solved"] else "stopped"
        text = f"{verdict} at {outcome['steps']:,} steps, {readable(outcome['seconds'])} s"
    print(f"{job.name}: {text}", file=sys.stderr, flush=True)


def _medians(rows: list[dict[str, Any]]) -> list[list[str]]:
    def cell(row: dict[str, Any], key: str) -> str:
        if row[f"{key}_interval"] is None:
            return "-"
        middle, low, high = (
            f">{readable(row[f'stopped_at_{key}'])}" if value is None else readable(value)
            for value in (row[key], *row[f"{key}_interval"])
        )
        return middle if low == high else f"{middle} [{low}, {high}]"

    lines = [["task", "reward", "solved", "steps", "seconds", "success", "return", "reference"]]
    for row in rows:
        solved = f"{readable(row['solved'])}/{row['runs']}"
        steps, seconds, total = (cell(row, key) for key in ("steps", "seconds", "return"))
        by_return = row["solved"] is None or row["reference_success"] is None
        reference = row["reference_return" if by_return else "reference_success"]
        figures = [steps, seconds, readable(row["success"]), total, readable(reference)]
        lines.append([row["task"], row["reward"], solved, *figures])
    return lines


def _speeds(rows: list[dict[str, Any]]) -> list[list[str]]:
    keys = ("task", "reward", "per_second", "rlexplore_per_second", "ratio", "slowdown")
    header = ["task", "reward", "agog/s", "RLeXplore/s", "ratio", "slowdown"]
    return [header, *([readable(row.get(key)) for key in keys] for row in rows)]
