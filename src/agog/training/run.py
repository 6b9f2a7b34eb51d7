"""Starts a run in a new folder, or resumes one."""

import logging
import os
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from agog.checkpoint import naming
from agog.checkpoint.run_folder import RunFolder
from agog.envs.success import NoRule
from agog.errors import AgogError
from agog.training.building import Run
from agog.training.config import Limits, RunConfig
from agog.training.loop import Loop, Watcher
from agog.training.process_group import ALONE, ProcessGroup


def train(
    config: RunConfig,
    out: str | os.PathLike | None = None,
    watch: Watcher | None = None,
    group: ProcessGroup = ALONE,
) -> dict[str, Any]:
    """Train in a new folder, by default under runs/. Returns the summary.

    `watch` is called with the config and each row of metrics, in the group's leader.
    """

    def claim() -> str:
        name = f"{config.task.env}-{config.reward}-{config.seed}"
        claimed.append(folder := RunFolder.named(name) if out is None else RunFolder(out))
        stack.callback(folder.release)
        folder.claim()
        return str(folder.path)

    if out is not None:
        group.from_leader(RunFolder(out).check_unused)
    claimed: list[RunFolder] = []
    loop = None  # until then, a folder in `claimed` may be another run's
    try:
        with ExitStack() as stack:
            run = Run(config, stack, group)
            loop = Loop(run, RunFolder(group.from_leader(claim)), watch)
            return loop.drive()
    except AgogError as error:
        # The mended command should find the folder free.
        if claimed and loop is not None and run.voided_by(error):
            claimed[0].discard()
        raise


def resume(
    path: str | os.PathLike,
    limits: Limits | None = None,
    watch: Watcher | None = None,
    group: ProcessGroup = ALONE,
    **changes: Any,
) -> dict[str, Any]:
    """Go on from a folder's last checkpoint. `limits` replace the old; `changes` are the plan's."""

    def take_over() -> dict[str, Any] | None:
        folder.lock()
        stack.callback(folder.release)
        if not folder.has_checkpoint() and not folder.read_metrics():
            return None  # it was killed before it had saved or logged anything
        state = folder.load()
        if config.success != stored.success:
            state["rule"] = config.success_rule().state()
        return state

    folder = RunFolder(path)
    stored = RunConfig.from_json(group.from_leader(folder.read_settings))
    config = replace(stored, limits=limits or stored.limits, **changes).given_again({})
    with ExitStack() as stack:
        with naming(folder.checkpoint_path):
            run = Run(config, stack, group, group.from_leader(take_over))
        group.from_leader(lambda: folder.rewind_metrics(run.collector.steps))
        steps = run.collector.steps
        try:
            summary = Loop(run, folder, watch).drive()
        except NoRule:
            if group.leads and config.success != stored.success:  # or `eval` would be refused too
                task = replace(config.task, sparse=stored.task.sparse)
                folder.write_settings(
                    replace(run.config, success=stored.success, task=task).to_json()
                )
            raise
    if group.leads and summary["steps"] == steps and not summary["interrupted"]:
        if summary["solved"]:
            met, remedy = "goal", "a higher goal, or --steps alone"
        else:
            met, remedy = "limit", "a larger --steps, which is the run's total"
        logging.getLogger("agog").warning(
            f"the run had met its {met} already, at {steps:,} steps. To go on, give {remedy}"
        )
    return summary
