"""`agog powerplay`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from agog.cli.options import FixedSeed, Minutes, Out, Resume, counted
from agog.cli.output import INTERRUPTED, AsJson, complain, quiet_stdout, show
from agog.errors import AgogError
from agog.settings import checked, resolve

if TYPE_CHECKING:
    from agog.powerplay import Domain, PowerPlay

DOMAINS = {name: f"agog.powerplay:{name.title()}" for name in ("programs", "classifier", "goals")}


def command(
    domain: Annotated[
        str | None,
        Argument(help="programs, classifier, goals or module:Class. [default: programs]"),
    ] = None,
    env: Annotated[str | None, Option(help="For goals: an id with Discrete actions.")] = None,
    steps: Annotated[int, counted("Stop at this total of steps: each accepts one task.")] = 30,
    tasks: Annotated[Path | None, Option(help="A JSON list of your own tasks, to mix in.")] = None,
    budget: Annotated[
        int | None, counted("The work allowed for one more task. [default: the domain's]")
    ] = None,
    seed: FixedSeed = None,
    minutes: Minutes = None,
    out: Out = None,
    resume: Resume = None,
    as_json: AsJson = False,
) -> None:
    """Grow a solver on tasks that it invents, the simplest first, forgetting none."""
    checked("steps", steps, int, low=1)
    if budget is not None:
        checked("budget", budget, int, low=1)
    with quiet_stdout():
        from agog.powerplay.charts import charts
        from agog.powerplay.loop import FORMAT, PowerPlay
        from agog.training.jobs import Job
        from agog.util import plots

        with Job(FORMAT, out, resume, minutes) as job:
            given = {"domain": domain, "env": env, "seed": seed}
            fixed = job.settle(given, domain="programs", env=None, seed=0)
            if tasks is not None:
                fixed["tasks"] = _read_tasks(tasks)
            play = PowerPlay(_domain(fixed), fixed.get("tasks", ()))
            job.restore(play)
            folder = job.run(
                play, lambda: len(play.steps) < steps and play.advance(budget, job.stopping)
            )
            stuck = len(play.steps) < steps and not job.stopping()
            plots.save(charts(play), folder / "powerplay.svg")
        rows = _rows(play)
        result = {
            "domain": fixed["domain"],
            "steps": len(play.steps),
            "confirmed_by_replay": play.replay(thorough=False),
            "your_tasks_unsolved": len(play.open_wishes()),
            "work": play.spent,
            "stuck": stuck,
            "interrupted": job.interrupted,
            "run": str(folder),
        }
    for number, row in enumerate([] if as_json else rows, 1):
        note = (
            "" if row["before"] is None else "  (faster: {after:g}, from {before:g})".format(**row)
        )
        print(f"{number:4}  {row['task']}{note}{'' if row['invented'] else '  (yours)'}")
    show(result | {"tasks": rows} if as_json else result, as_json)
    if stuck:
        complain(
            "no further task could be solved within the budget. The progress is saved; "
            f"to search longer, raise --budget and go on with --resume {folder}"
        )
    if job.interrupted:
        raise Exit(INTERRUPTED)


def _read_tasks(path: Path) -> list[Any]:
    try:
        tasks = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise AgogError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(tasks, list):
        raise AgogError(f"{path} must hold a JSON list of tasks")
    return tasks


def _domain(fixed: dict[str, Any]) -> "Domain":
    from agog.envs.task import Task
    from agog.powerplay import Domain

    name, seed = fixed["domain"], checked("seed", fixed["seed"], int)
    kind = resolve("domain", name, DOMAINS, Domain)
    if (name == "goals") != (fixed["env"] is not None):
        raise AgogError("the goals domain needs --env, and the others take none")
    envs: list[Any] = [Task(fixed["env"]).make()] if fixed["env"] else []
    return kind(*[*envs, seed])


def _rows(play: "PowerPlay") -> list[dict[str, Any]]:
    solvers = play.solvers()
    next(solvers)
    return [
        {key: step[key] for key in ("before", "after", "spent", "invented")}
        | {"task": play.domain.describe(solver, step["task"])}
        for step, solver in zip(play.steps, solvers, strict=True)
    ]
