"""`agog solve`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from agog.cli.options import Minutes, Out, Resume, counted
from agog.cli.output import INTERRUPTED, MISSED, AsJson, complain, print_json, quiet_stdout
from agog.settings import checked

if TYPE_CHECKING:
    from agog.powerplay.oops import Solver


def command(
    tasks: Annotated[Path, Argument(help="A text file of examples, such as: add(2, 3) = 5")],
    budget: Annotated[int, counted("The instructions that one task may use in all.")] = 2 * 10**9,
    language: Annotated[str | None, Option(help="stack or frames. [default: stack]")] = None,
    minutes: Minutes = None,
    out: Out = None,
    resume: Resume = None,
    as_json: AsJson = False,
) -> None:
    """Find programs that fit examples, reusing earlier solutions. Exits with 1 if stuck."""
    checked("budget", budget, int, low=1)
    with quiet_stdout():
        from agog.powerplay.examples import read_tasks
        from agog.powerplay.oops import FORMAT, Solver
        from agog.training.jobs import Job

        examples = read_tasks(tasks)
        with Job(FORMAT, out, resume, minutes) as job:
            solver = Solver(examples, **job.settle({"language": language}, language="stack"))
            job.restore(solver)
            folder = job.run(solver, lambda: solver.advance(budget))
    rows = [_describe(solver, name) for name in examples]
    if as_json:
        print_json({"tasks": rows, "interrupted": job.interrupted, "run": str(folder)})
    else:
        for row in (row for row in rows if row["solved"]):
            print("# {name}: {program}  ({instructions:,} instructions)".format(**row))
            print(f"{row['python']}\n" if row["python"] else "")
    if solver.current is None:
        print(f"The solutions are saved in {folder}", file=sys.stderr)
        return
    cause, remedy = solver.obstacle, "Mend the file"
    if cause is None:
        fitted = solver.search.solved if solver.search else 0
        cause = (
            f"after {solver.spent.get(solver.current, 0):,} instructions, the best program fits "
            f"the first {fitted} of its {len(examples[solver.current])} examples"
        )
        remedy = "Raise --budget, or put an easier, related task before it"
    complain(
        f"{solver.current} is not solved: {cause}. The progress is saved. "
        f"{remedy}, and go on with --resume {folder}"
    )
    raise Exit(INTERRUPTED if job.interrupted else MISSED)


def _describe(solver: "Solver", name: str) -> dict[str, Any]:
    from agog.powerplay.source import as_python

    row = {"name": name, "solved": name in solver.solutions, "program": None, "python": None}
    if row["solved"]:
        program = solver.library.programs[solver.solutions[name]]
        row["program"] = solver.library.words(program.tokens)
        if solver.library.language == "stack":
            kinds = {isinstance(example.inputs[0], list) for example in solver.tasks[name]}
            on_lists = None if len(kinds) > 1 else kinds.pop()
            row["python"] = as_python(solver.library, program, on_lists)
    return row | {"instructions": solver.spent.get(name, 0)}
