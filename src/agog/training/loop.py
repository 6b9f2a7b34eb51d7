"""The one training loop: stopping, evaluations and metrics, for every agent."""

import math
import time
from collections.abc import Callable, Mapping
from shlex import quote
from typing import Any

import numpy as np

from agog.agents.collector import Diverged
from agog.checkpoint.run_folder import RunFolder
from agog.engine.diagnostics import diagnose
from agog.envs.episodes import figures
from agog.errors import AgogError
from agog.training.building import Run
from agog.training.config import RunConfig
from agog.training.disk import DiskWatch
from agog.training.process_group import ALONE
from agog.training.saving import Saver
from agog.util.interrupts import stopping_on_signals

CHECKPOINT_SECONDS = 5.0  # at least, and long enough that saving takes 1% of the time
LAST_EVALUATION_SECONDS = 2.0
RUNS_FIGURES = "steps", "seconds", "episodes", "success", "return", "eval_success", "eval_return"

# It gets the config and each row of metrics, and stops the run by returning False.
Watcher = Callable[[RunConfig, Mapping[str, Any]], Any]


class Loop:
    """Trains a run in its folder.

    Attributes:
        stopped: The watcher has asked for an end, or has raised `failure`.
    """

    def __init__(self, run: Run, folder: RunFolder, watch: Watcher | None = None) -> None:
        self.run, self.folder, self.watch = run, folder, watch
        self.collector, self.validator, self.group = run.collector, run.validator, run.group
        self.max_steps, self.stopped = run.config.limits.max_steps, False
        self.board: Any = None
        self.failure: BaseException | None = None
        self.disk = DiskWatch(folder, self.max_steps, run.deadline)
        self.collector.should_stop, self.collector.max_steps = self._should_stop, self.max_steps

    def drive(self) -> dict[str, Any]:
        """Train until a limit is reached or a signal comes, and leave a checkpoint."""
        run, config = self.run, self.run.config
        with stopping_on_signals(run):
            self.group.from_leader(lambda: self.folder.write_settings(config.to_json()))
            self.saver = Saver(run, self.folder)
            self.board = self._tensorboard() if config.tensorboard and self.group.leads else None
            self.latest = {**self._progress(), **self.collector.curiosity.diagnostics}
            self.saver.save()
            self.origin = time.perf_counter() - run.seconds
            run.watchdog.last_words = self._rescue
            try:
                self._loop()
                cut_short = run.interrupted or self.stopped
                if config.success is not None and run.stats.episodes and not cut_short:
                    run.stats.rule.check()
            except AgogError as error:
                raise type(error)(self._rescue(error)) from error
            finally:
                run.watchdog.last_words = str
        if self.failure is not None:
            self.failure.add_note(f"The run is saved in {self.folder.path}")
            raise self.failure
        return self._summary()

    def _loop(self) -> None:
        run, collector, validator = self.run, self.collector, self.validator
        engine, save_at = collector.curiosity, 0.0
        if run.resumed and run.stats.episodes:
            validator.review(self._must_hurry)
        over, _ = self._decide(save_at)
        over |= validator.solved
        while not over:
            known, spent = engine.diagnostics, validator.steps
            row = _agents_row(run.agent.advance(collector))
            collector.curiosity.learn()  # this waits for the background
            row |= collector.figures() | ({} if engine.diagnostics is known else engine.diagnostics)
            if engine.history is not None:
                row["history_bytes"] = engine.history.bytes
            over, due = self._decide(save_at)
            if not self.stopped and validator.due(last_chance=over):
                validator.validate(self._must_hurry, last_chance=over)
                over |= validator.solved
            if validator.steps > spent:
                row |= figures(validator.current, "eval_") | {"eval_steps": validator.steps}
            run.seconds = time.perf_counter() - self.origin
            self._log(self._progress() | row | collector.infos.take())
            over |= self.stopped and self.group.size == 1  # a group hears of it at its next meeting
            if due and not over:
                started = time.perf_counter()
                self.saver.save()
                save_at = started + max(CHECKPOINT_SECONDS, 100 * (time.perf_counter() - started))
            if engine.history is not None and not over:
                self.disk.check(collector.steps, engine.history.bytes)
        self.saver.save()

    def _decide(self, save_at: float) -> tuple[bool, bool]:
        """Whether the run is over, and whether a checkpoint is due. A group decides as one."""
        run, now = self.run, time.perf_counter()
        flags = {
            "interrupted": run.interrupted,
            "stopped": self.stopped,
            "full": self.disk.full,
            "late": now > run.deadline,
            "due": self.group.leads and now >= save_at,
        }
        news = run.stats.news(self.collector.tracker) | flags
        messages = run.averaging.meet(news) if run.averaging else [news]
        run.stats.count(messages)
        run.check_rule()
        raised = {name: any(message[name] for message in messages) for name in flags}
        run.interrupted |= raised["interrupted"]
        self.disk.full, self.stopped = raised["full"], raised["stopped"]
        due = raised.pop("due")
        return any(raised.values()) or self.collector.steps >= self.max_steps, due

    def _should_stop(self) -> bool:
        run = self.run
        steps = run.averaging.likely_steps if run.averaging else self.collector.steps
        ended = steps >= self.max_steps or time.perf_counter() > run.deadline
        return ended or run.interrupted or self.disk.full or run.lacks_rule

    def _must_hurry(self) -> bool:
        """A last evaluation may run a little past the time limit."""
        late = time.perf_counter() > self.run.deadline + LAST_EVALUATION_SECONDS
        return self.run.interrupted or late

    def _rescue(self, error: AgogError) -> str:
        """Save what can be saved after a fault, and return what to tell the user."""
        collector, folder = self.collector, self.folder
        if isinstance(error, Diverged):
            return (
                f"the learner diverged at {collector.steps:,} steps: {error}. Try a lower learning "
                f"rate. {folder.path} keeps the last finite checkpoint"
            )
        if self.run.voided_by(error):
            return str(error)
        if len(collector.recorder):
            collector.collect()
        self.run.seconds = time.perf_counter() - self.origin
        if self.group.leads:
            self.saver.save(ALONE)  # the other processes may be gone, and are not asked
        return (
            f"{error}\nThe run is saved at {collector.steps:,} steps. "
            f"Go on with: agog train --resume {quote(str(folder.path))}"
        )

    def _log(self, row: dict[str, Any]) -> None:
        self.latest |= row  # a rollout that is cut short lacks some figures
        if not self.group.leads:
            return
        self.folder.log(row)
        for name, value in row.items() if self.board else ():
            if name != "steps" and isinstance(value, int | float):
                self.board.add_scalar(name, value, row["steps"])
        if self.watch is not None and not self.stopped:
            try:
                answer = self.watch(self.run.config, row)
            except BaseException as error:  # it is raised again once the run is saved
                self.failure, answer = error, False
            self.stopped = answer is False or answer is np.False_

    def _tensorboard(self) -> Any:
        from torch.utils.tensorboard import SummaryWriter

        writer = SummaryWriter(self.folder.tensorboard_path, purge_step=self.collector.steps + 1)
        self.run.stack.callback(writer.close)
        return writer

    def _progress(self) -> dict[str, Any]:
        run, steps = self.run, self.collector.steps
        counts = {"steps": steps, "seconds": run.seconds, "episodes": run.stats.episodes}
        training, fresh = run.stats.settled.score(), self.validator.current
        return counts | figures(fresh if self.validator.solved else training or fresh)

    def _summary(self) -> dict[str, Any]:
        run, config, validator = self.run, self.run.config, self.validator
        engine, result = self.collector.curiosity, self._progress()
        return {
            "env": config.task.env,
            "reward": config.reward,
            "seed": config.seed,
            "backend": config.backend,
            **result,
            "seconds": time.perf_counter() - run.started,
            "training_seconds": run.seconds,
            "eval_steps": validator.steps,
            "eval_seconds": validator.seconds,
            "policy_steps": validator.policy_steps,
            "success_rule": run.stats.rule.name,
            "solved": validator.solved,
            "missed": config.limits.goal is not None and not validator.solved,
            "interrupted": run.interrupted,
            "disk_full": self.disk.full,
            "history_bytes": engine.history and engine.history.bytes,
            "discoveries": len(engine.discoveries.found),
            "run": str(self.folder.path),
            "diagnosis": diagnose(self.latest | result),
        }


def _agents_row(given: Any) -> dict[str, Any]:
    """An agent's figures as plain values, under names that do not hide the run's own."""
    if not isinstance(given, Mapping | None):
        raise AgogError(f"an agent's figures must be a dict by name, or None, not {given!r:.60}")
    row = {}
    for name, value in (given or {}).items():
        single = hasattr(value, "item") and math.prod(getattr(value, "shape", ())) == 1
        if not isinstance(plain := value.item() if single else value, int | float | str | None):
            raise AgogError(f"the agent's figure {name!r} must be one number, not {value!r:.60}")
        row[f"agent/{name}" if name in RUNS_FIGURES else str(name)] = plain
    return row
