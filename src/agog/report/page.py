"""Fills in the page."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from agog.checkpoint import write_atomically
from agog.engine.diagnostics import MIN_STEPS
from agog.errors import AgogError
from agog.report import curves, scenes
from agog.report.reading import Run, group
from agog.util.plots import PALETTE, inline_svg

MAX_DETAILED = 4  # runs whose moments and replays are shown
MAX_DISCOVERIES = 5  # listed for a run


def write_report(paths: Sequence[str | os.PathLike], out: str | os.PathLike) -> dict[str, Any]:
    """Write the page. Returns its place and size, and each run's diagnosis and gaps."""
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise AgogError(f"the report's file must end in .html, not {out.name!r}")
    runs = [Run(path) for path in dict.fromkeys(map(Path, paths))]
    groups = group(runs)
    # One seed of each experiment comes before a second seed of any.
    ranked = [(at, run) for members in groups.values() for at, run in enumerate(members)]
    detailed = [run for _, run in sorted(ranked, key=lambda pair: pair[0])[:MAX_DETAILED]]
    templates = Environment(
        loader=PackageLoader("agog.report", "template"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["svg"] = lambda chart: Markup(inline_svg(chart))
    templates.filters["count"] = lambda number: f"{number:,.0f}"
    templates.filters["figure"] = lambda x: f"{x:,.0f}" if abs(x) >= 1000 else f"{x:.3g}"
    details = [_details(run) for run in detailed]
    page = templates.get_template("page.html").render(
        title=", ".join(dict.fromkeys(str(run.recipe().get("env", run.name)) for run in runs)),
        runs=runs,
        groups=groups,
        palette=PALETTE,
        min_steps=MIN_STEPS,
        progress=curves.progress(groups),
        details=details,
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, page.encode(errors="replace"))
    findings = [{"run": r.name, "diagnosis": r.diagnosis, "missing": r.missing} for r in runs]
    return {"out": str(out), "bytes": out.stat().st_size, "runs": findings}


def _details(run: Run) -> dict[str, Any]:
    largest = sorted(run.discoveries, key=lambda found: -found["bits"])[:MAX_DISCOVERIES]
    details: dict[str, Any] = dict.fromkeys(("noise", "moments", "replay", "visits"))
    with run.attempt("The noise is unknown"):
        if (mask := run.noise_mask()) is not None:
            details["noise"] = scenes.noise(*mask)
    if run.history is not None and run.history.chunks:
        details["moments"] = scenes.moments(run, run.history)
        with run.attempt("There is no replay"):
            details["replay"] = scenes.replay(run.history)
        with run.attempt("There is no map of visits"):
            details["visits"] = scenes.visits(run.history)
    elif run.history is not None:
        run.missing.append("The history has no steps yet")
    return details | {"run": run, "charts": curves.learning(run), "discoveries": largest}
