"""`agog train`."""

import atexit
import gc
import time
from pathlib import Path
from shlex import quote
from textwrap import fill
from typing import Annotated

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
    env: Annotated[
        str | None, Argument(help="A registered id, module:Id or module:callable.")
    ] = None,
    reward: Annotated[str | None, Option(help="The bonus. [default: wonder]")] = None,
    agent: Annotated[str | None, Option(help="The learner. [default: ppo]")] = None,
    network: Annotated[
        str | None, Option(help="Your own network for the policy, as module:Class.")
    ] = None,
    encoder: Annotated[
        str | None, Option(help="Your own encoder for the reward, as module:Class.")
    ] = None,
    noise: Annotated[
        str | None, Option(help="Add noise: static, remote, drift, clock, region or sticky.")
    ] = None,
    seed: FixedSeed = None,
    threads: Annotated[int | None, Option(help="CPU threads to use. [default: 1]")] = None,
    workers: Annotated[
        int | None, Option(help="Processes that step the envs. [default: 0, so this one does]")
    ] = None,
    steps: Annotated[
        int | None, counted("Stop at this total. [default: 1M if no limit is given]")
    ] = None,
    minutes: Minutes = None,
    until_success: Annotated[
        float | None, Option(help="Stop once fresh episodes confirm this rate of success.")
    ] = None,
    until_return: UntilReturn = None,
    success: Success = None,
    sparse: Annotated[
        bool | None, Option("--sparse/--no-sparse", help="Pay only the env's success flag.")
    ] = None,
    out: Out = None,
    resume: Resume = None,
    config: Annotated[
        Path | None, Option(help="A TOML file of these options, which flags override.")
    ] = None,
    env_kwargs: Annotated[str | None, Option(help="A JSON object for the environment.")] = None,
    keys: Annotated[
        str | None, Option(help="Observation keys to use, with commas between.")
    ] = None,
    bonus_keys: Annotated[
        str | None, Option(help="Those of the keys that the bonus sees. [default: all]")
    ] = None,
    action_masks: Annotated[
        bool | None,
        Option("--action-masks/--no-action-masks", help="Keep to the env's masks. [default: on]"),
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
    flags = dict(locals())
    started = time.perf_counter()
    for name in ("config", "overrides", "as_json"):
        del flags[name]
    flags |= {"set": assigned(overrides), "json": as_json or None}

    with quiet_stdout():
        from agog.training.options import gather

        options = gather(flags, config)
        names = [options.get(name) for name in ("env", "agent", "reward", "network", "encoder")]
        if "resume" not in options and ":" not in str(names):
            # Exit spends most of a second in collecting garbage. Only users' code could need that.
            atexit.register(gc.freeze)

        from agog.cli.progress import TrainingBar
        from agog.training.api import start
        from agog.training.process_group import launched

        with launched() as group, TrainingBar(group.leads) as bar:
            summary = start(options, bar.watch, group).summary
    if not group.leads:
        return
    summary["seconds"] = time.perf_counter() - started
    as_json = options.get("json", False)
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
