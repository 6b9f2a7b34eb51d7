"""`agog bet`."""

from typing import Annotated

from typer import Argument, Exit, Option

from agog.cli.options import FixedSeed, Minutes, Out, Resume, counted
from agog.cli.output import INTERRUPTED, AsJson, quiet_stdout, show
from agog.settings import MAX_COUNT, checked


def command(
    env: Annotated[
        str | None, Argument(help="An id with Discrete actions. [default: the paper's field]")
    ] = None,
    steps: Annotated[
        int | None, counted("Stop at this total of time steps. [default: 4e8; 1e7 in an env]")
    ] = None,
    room: Annotated[bool | None, Option("--room", help="Add the room to the field.")] = None,
    plain: Annotated[bool | None, Option("--plain", help="Disable Bet: the control.")] = None,
    unpaid: Annotated[bool | None, Option("--unpaid", help="Withhold external reward.")] = None,
    seed: FixedSeed = None,
    minutes: Minutes = None,
    out: Out = None,
    resume: Resume = None,
    as_json: AsJson = False,
) -> None:
    """Run the betting learner: two modules that invent experiments and bet on them."""
    with quiet_stdout():
        from agog.betting import account
        from agog.betting.learner import FORMAT, Learner
        from agog.envs.task import Task
        from agog.training.jobs import Job
        from agog.util import plots

        with Job(FORMAT, out, resume, minutes) as job:
            given = {"env": env, "room": room, "plain": plain, "unpaid": unpaid, "seed": seed}
            fixed = job.settle(given, env=None, room=False, plain=False, unpaid=False, seed=0)
            usual, stretch = (10**7, 10**4) if fixed["env"] else (4 * 10**8, 10**7)
            if steps is None:
                steps = usual if minutes is None else MAX_COUNT
            total = checked("steps", steps, int, low=1)
            learner = Learner(
                fixed["env"] and Task(fixed["env"]).make(),
                room=fixed["room"],
                curious=not fixed["plain"],
                paid=not fixed["unpaid"],
                seed=fixed["seed"],
            )
            job.restore(learner)

            def advance() -> bool:
                learner.run(min(total, learner["time"] + stretch))
                return learner["time"] < total

            plot = job.run(learner, advance) / "bet.svg"
            plots.save(account.charts(learner), plot)
    result = account.summary(learner)
    result |= {"interrupted": job.interrupted, "plot": str(plot), "run": str(plot.parent)}
    experiments = account.experiments(learner)
    show(result | {"experiments": experiments} if as_json else result, as_json)
    for each in [] if as_json else experiments:
        tally = "{bets:,} recent bets, true in {true:.0%}; LEFT won {left_won:+,}".format(**each)
        print("", f"# {tally}", *each["program"], sep="\n")
    if job.interrupted:
        raise Exit(INTERRUPTED)
