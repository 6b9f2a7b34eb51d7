"""`agog train`."""

import atexit
import gc
import json
import time
from shlex import quote
from textwrap import fill
from typing import Annotated, Any

from typer import Argument, Exit, Option

from agog.cli.options import (
    FixedSeed,
    Minutes,
    Out,
    Overrides,
    Resume,
    Success,
    UntilReturn,
    assigned,
    counted,
)
from agog.cli.output import INTERRUPTED, MISSED, AsJson, quiet_stdout, show
from agog.errors import AgogError


def command(
    env: Annotated[str | None, Argument(help="A registered id, or module:Id.")] = None,
    reward: Annotated[str | None, Option(help="The bonus. [default: wonder]")] = None,
    agent: Annotated[str | None, Option(help="The learner. [default: ppo]")] = None,
    noise: Annotated[
        str | None, Option(help="Add noise: static, remote, drift, clock, region or sticky.")
    ] = None,
    seed: FixedSeed = None,
    threads: Annotated[int | None, Option(help="CPU threads to use. [default: 1]")] = None,
    steps: Annotated[
        int | None, counted("Stop at this total. [default: 1M if no limit is given]")
    ] = None,
    minutes: Minutes = None,
    until_success: Annotated[
        float | None, Option(help="Stop once fresh episodes confirm this rate of success.")
    ] = None,
    until_return: UntilReturn = None,
    success: Success = None,
    out: Out = None,
    resume: Resume = None,
    env_kwargs: Annotated[str | None, Option(help="A JSON object for the environment.")] = None,
    keys: Annotated[
        str | None, Option(help="Observation keys to use, with commas between.")
    ] = None,
    overrides: Overrides = None,
    backend: Annotated[str | None, Option(help="auto, gymnasium, envpool or ale.")] = None,
    device: Annotated[str | None, Option(help="Where networks run. [default: cpu]")] = None,
    history: Annotated[
        bool | None, Option("--history/--no-history", help="Keep every transition. [default: on]")
    ] = None,
    tensorboard: Annotated[
        bool | None, Option("--tensorboard/--no-tensorboard", help="Log to TensorBoard too.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Train an agent on an environment, with a bonus for curiosity."""
    started = time.perf_counter()
    task = _given(noise=noise, env_kwargs=_env_kwargs(env_kwargs), keys=keys and keys.split(","))
    fixed = _given(reward=reward, agent=agent, seed=seed, overrides=assigned(overrides))
    changeable = _given(
        success=success,
        threads=threads,
        backend=backend,
        device=device,
        history=history,
        tensorboard=tensorboard,
    )
    limits = _given(
        steps=steps, minutes=minutes, until_success=until_success, until_return=until_return
    )
    if resume is None and env is None:
        raise AgogError("name an environment, such as MiniGrid-DoorKey-8x8-v0, or give --resume")
    if resume is not None and (clashes := {**_given(env=env, out=out), **task, **fixed}):
        raise AgogError(f"--resume keeps the run's own settings; leave out: {', '.join(clashes)}")

    if resume is None and ":" not in f"{env}{reward}{agent}":
        # Exit spends most of a second in collecting garbage. Only users' own code could need that.
        atexit.register(gc.freeze)

    with quiet_stdout():
        from agog.cli.progress import TrainingBar
        from agog.envs.task import Task
        from agog.training import run as driver
        from agog.training.config import Limits, RunConfig
        from agog.training.process_group import launched

        with launched() as group, TrainingBar(group.leads) as bar:
            if resume is not None:
                new_limits = Limits(**limits) if limits else None
                summary = driver.resume(resume, new_limits, bar.watch, group, **changeable)
            else:
                config = RunConfig(Task(str(env), **task), Limits(**limits), **fixed, **changeable)
                summary = driver.train(config, out, bar.watch, group)
    if not group.leads:
        return
    summary["seconds"] = time.perf_counter() - started
    findings = {} if as_json else summary.pop("diagnosis")
    show(summary, as_json)
    for name, text in findings.items():
        print(f"\n{fill(f'{name.capitalize()}. {text}', 100)}")
    if summary["disk_full"]:
        raise AgogError(
            "the disk is nearly full, so the run stopped at a checkpoint. Free some space, or add "
            f"--no-history, and go on with: agog train --resume {quote(summary['run'])}"
        )
    if summary["interrupted"]:
        raise Exit(INTERRUPTED)
    if summary["missed"]:
        raise Exit(MISSED)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _env_kwargs(text: str | None) -> dict[str, Any] | None:
    try:
        kwargs = None if text is None else json.loads(text)
    except ValueError as error:
        raise AgogError(f"--env-kwargs is not valid JSON: {error}") from error
    if text is not None and not isinstance(kwargs, dict):
        raise AgogError("--env-kwargs must be a JSON object, such as '{\"size\": 8}'")
    return kwargs
