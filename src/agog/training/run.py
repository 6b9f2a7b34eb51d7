"""The one run driver: stopping, metrics, checkpoints and resuming, for every agent."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from shlex import quote
from typing import Any

import numpy as np
import torch

from agog.agents import AGENTS
from agog.agents.base import Agent, Setup
from agog.agents.collector import Collector, Diverged
from agog.checkpoint import COUNT, Either, expect, naming, restored, within
from agog.checkpoint.run_folder import RunFolder
from agog.engine.curiosity import Curiosity
from agog.engine.diagnostics import diagnose
from agog.engine.scaling import SHARE
from agog.engine.schedule import weight_at
from agog.engine.units import RewardUnit
from agog.envs.episodes import EpisodeTracker, figures
from agog.envs.success import NoRule
from agog.errors import AgogError, require
from agog.history.segments import BEGINNING
from agog.nets import checked_device
from agog.rewards.building import reward_class
from agog.settings import configure, resolve
from agog.spaces import Layout
from agog.training.averaging import ParameterAveraging, check_shareable
from agog.training.config import Limits, RunConfig
from agog.training.disk import DiskWatch
from agog.training.episode_stats import EpisodeStats
from agog.training.process_group import ALONE, ProcessGroup
from agog.training.validation import Validator
from agog.training.watchdog import Watchdog
from agog.util.interrupts import stopping_on_signals
from agog.util.sizing import afford_checkpoint

CHECKPOINT_SECONDS = 5.0  # at least, and long enough that saving takes 1% of the time
LAST_EVALUATION_SECONDS = 2.0
YOUNG_SECONDS = 60.0

Watcher = Callable[[RunConfig, Mapping[str, Any]], None]


def train(
    config: RunConfig,
    out: str | os.PathLike | None = None,
    watch: Watcher | None = None,
    group: ProcessGroup = ALONE,
) -> dict[str, Any]:
    """Train in a new folder, by default under runs/. Returns the summary.

    `watch` is called with the plan and each row of metrics, in the team's leader.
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
    try:
        with ExitStack() as stack:
            run = Run(config, stack, group)
            return run.drive(RunFolder(group.from_leader(claim)), watch)
    except NoRule:
        # Only episodes can show this mistake. The mended command should find the folder free.
        if claimed and run.young:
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
    config = replace(stored, limits=limits or stored.limits, **changes)
    with ExitStack() as stack:
        with naming(folder.checkpoint_path):
            run = Run(config, stack, group, group.from_leader(take_over))
        group.from_leader(lambda: folder.rewind_metrics(run.collector.steps))
        steps, summary = run.collector.steps, run.drive(folder, watch)
    if group.leads and summary["steps"] == steps and not summary["interrupted"]:
        logging.getLogger("agog").warning(
            f"the run had met its limit already, at {steps:,} steps. "
            "To go on, give a larger --steps, which is the run's total"
        )
    return summary


def derived_seed(*entropy: int) -> int:
    """Back ends give env i the seed plus i, so neighbouring seeds must land far apart."""
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 2)


def check_same_spaces(layouts: tuple[Layout, Layout], state: Mapping[str, Any]) -> None:
    """Raise if the environment's spaces are not those that a checkpoint was trained on."""
    for name, layout in zip(("observations", "actions"), layouts, strict=True):
        trained = Layout.from_description(state["curiosity"][name])
        if layout != trained:
            raise AgogError(
                f"the run was trained on other {name} ({trained}) than these ({layout})"
            )


class Run:
    """Everything that a plan builds. Its mistakes surface here, before a file is written."""

    def __init__(
        self,
        config: RunConfig,
        stack: ExitStack,
        group: ProcessGroup,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        self.started = time.perf_counter()
        self.stack, self.group, self.resumed = stack, group, state is not None
        self.seconds, self.interrupted = 0.0, False
        self.deadline = self.started + 60 * (config.limits.minutes or np.inf)
        torch.set_num_threads(1)
        if config.tensorboard:
            require("tensorboard", "tensorboard")
        task, device = config.task, checked_device(group.device(config.device))
        kind = resolve("agent", config.agent, AGENTS, Agent)
        if group.size > 1:
            check_shareable(config)
        chosen, options = config.split_overrides(
            kind.Settings, reward_class(config.reward).Settings
        )
        configure(kind.Settings, chosen)
        rule, backend = config.success_rule(), task.backend(config.backend)

        def settings_for(*layouts: Layout) -> Any:
            defaults = kind.defaults(*layouts, curious=config.reward != "none")
            settings = configure(kind.Settings, {**defaults, **chosen})
            # A stored network keeps its shape, whatever a new one would get.
            return kind.sized(*layouts, settings, chosen if state is None else asdict(settings))

        # A simulator cannot be restored, so each resume plays fresh episodes.
        env_seed = derived_seed(config.seed, 0, state["steps"] if state else 0, group.rank)
        making = lambda *layouts: settings_for(*layouts).num_envs, env_seed, backend, config.threads
        self.watchdog = stack.enter_context(Watchdog(self.deadline, lambda: self.interrupted))
        envs = self.watchdog.open(partial(task.make_vector, *making))
        layouts, num_envs = task.layouts(envs), envs.num_envs
        if state is not None:
            check_same_spaces(layouts, state)
            # An older run may have rounded its pictures, and must go on seeing them so.
            layouts = Layout.from_description(state["curiosity"]["observations"]), layouts[1]
        settings, unit = settings_for(*layouts), RewardUnit()
        self.agent = kind(
            Setup(*layouts, settings, np.random.default_rng([config.seed, 1]), device, unit)
        )
        self.stats = EpisodeStats(rule, task.time_limit)
        self.collector = collector = Collector(
            envs, layouts, EpisodeTracker(rule, num_envs), unit, env_seed
        )
        self.validator = Validator(
            self.agent, collector, self.stats, group, config.limits.goal, config.seed
        )
        self.parts = {"agent": self.agent, "episodes": self.stats, "rule": rule, "unit": unit}
        self.parts["validator"] = self.validator
        self.config = replace(
            config, backend=backend, overrides={**config.overrides, **asdict(settings)}
        )
        if state is None:
            self.agent.begin()
            seed = derived_seed(config.seed, 2)
            collector.curiosity = engine = Curiosity(
                *layouts, num_envs, reward=config.reward, seed=seed, device=device, **options
            )
            afford_checkpoint([engine.state(), *[self.agent.state()] * 2])  # and its best copy
            if engine.weight is not None:  # it is in the task's unit, and so tells that unit
                unit.size = abs(weight_at(engine.weight, 0)) / SHARE
        else:
            collector.curiosity = Curiosity.from_state(
                state["curiosity"], num_envs, device, config.reward
            )
            for name, part in self.parts.items():
                with within(name):
                    restored(part, state[name])
            collector.steps, self.seconds = state["steps"], state["seconds"]

        # Where each process's history has got to, also for those that a larger team once had.
        others = state["other_marks"] if state else []
        expect(others, [Either(None, (int, COUNT))], "other_marks")
        self.marks = [collector.curiosity.history_mark, *others]
        self.marks += [None] * (group.size - len(self.marks))
        self.averaging = (
            ParameterAveraging(group, self.agent, collector) if group.size > 1 else None
        )
        self._check_rule()
        if config.threads > 1:
            self._share_threads(config.threads)

    def _share_threads(self, threads: int) -> None:
        """The engine learns beside the agent. Only convolutions gain from PyTorch's own threads."""
        self.collector.background = ThreadPoolExecutor(1)
        # Asking fixes that thread's count at one, whatever is set here later.
        self.collector.background.submit(torch.get_num_threads).result()
        if self.collector.observations.shape.images and self.agent.setup.device.type == "cpu":
            torch.set_num_threads(threads)

    def drive(self, folder: RunFolder, watch: Watcher | None) -> dict[str, Any]:
        """Train until a limit is reached or a signal comes, and leave a checkpoint."""
        config, validator = self.config, self.validator
        self.folder, self.max_steps = folder, config.limits.max_steps
        self.disk = DiskWatch(folder, self.max_steps, self.deadline)
        self.collector.should_stop, self.collector.max_steps = self._should_stop, self.max_steps
        with stopping_on_signals(self):
            self.group.from_leader(lambda: folder.write_settings(config.to_json()))
            engine = self._equip(folder)
            self.watchers = [watch] if watch else []
            self.watchers += (
                [self._tensorboard(folder)] if config.tensorboard and self.group.leads else []
            )
            self.latest = {**self._progress(), **engine.diagnostics}
            self._save()
            self.origin = time.perf_counter() - self.seconds
            self.watchdog.last_words = self._rescue
            try:
                self._loop()
            except AgogError as error:
                raise type(error)(self._rescue(error)) from error
            finally:
                self.watchdog.last_words = str
        if config.success is not None and self.stats.episodes and not self.interrupted:
            self.stats.rule.check()
        result = self._progress()
        return {
            "env": config.task.env,
            "reward": config.reward,
            "seed": config.seed,
            "backend": config.backend,
            **result,
            "seconds": time.perf_counter() - self.started,
            "training_seconds": self.seconds,
            "eval_steps": validator.steps,
            "eval_seconds": validator.seconds,
            "policy_steps": validator.policy_steps,
            "success_rule": self.stats.rule.name,
            "solved": validator.solved,
            "missed": config.limits.goal is not None and not validator.solved,
            "interrupted": self.interrupted,
            "disk_full": self.disk.full,
            "history_bytes": engine.history and engine.history.bytes,
            "discoveries": len(engine.discoveries.found),
            "run": str(folder.path),
            "diagnosis": diagnose(self.latest | result),
        }

    def _loop(self) -> None:
        collector, validator = self.collector, self.validator
        engine, save_at = collector.curiosity, 0.0
        if self.resumed and self.stats.episodes:
            validator.review(self._must_hurry)
        over, _ = self._decide(save_at)
        over |= validator.solved
        while not over:
            known, spent = engine.diagnostics, validator.steps
            row = self.agent.advance(collector)
            collector.curiosity.learn()  # this waits for the background
            row |= collector.figures() | ({} if engine.diagnostics is known else engine.diagnostics)
            if engine.history is not None:
                row["history_bytes"] = engine.history.bytes
            over, due = self._decide(save_at)
            if validator.due(last_chance=over):
                validator.validate(self._must_hurry, last_chance=over)
                over |= validator.solved
            if validator.steps > spent:
                row |= figures(validator.current, "eval_") | {"eval_steps": validator.steps}
            now = time.perf_counter()
            self.seconds = now - self.origin
            self._log(self._progress() | row)
            if due and not over:
                self._save()
                save_at = now + max(CHECKPOINT_SECONDS, 100 * (time.perf_counter() - now))
            if engine.history is not None and not over:
                self.disk.check(collector.steps, engine.history.bytes)
        self._save()

    def _rescue(self, error: AgogError) -> str:
        """Save what can be saved after a fault, and return what to tell the user."""
        collector, folder = self.collector, self.folder
        if isinstance(error, Diverged):
            return (
                f"the learner diverged at {collector.steps:,} steps: {error}. Try a lower learning "
                f"rate. {folder.path} keeps the last finite checkpoint"
            )
        if isinstance(error, NoRule) and self.young:
            return str(error)
        if len(collector.recorder):
            collector.collect()
        self.seconds = time.perf_counter() - self.origin
        if self.group.leads:  # the other processes may be gone, and are not asked
            self.marks[0] = self._mark()
            self._write()
        return (
            f"{error}\nThe run is saved at {collector.steps:,} steps. "
            f"Go on with: agog train --resume {quote(str(folder.path))}"
        )

    @property
    def young(self) -> bool:
        """Whether to start again costs less than to resume."""
        return not self.resumed and time.perf_counter() - self.started < YOUNG_SECONDS

    def _should_stop(self) -> bool:
        steps = self.averaging.likely_steps if self.averaging else self.collector.steps
        late = time.perf_counter() > self.deadline
        refused = self.config.limits.until_success is not None and self._lacks_rule
        return self.interrupted or self.disk.full or steps >= self.max_steps or late or refused

    def _must_hurry(self) -> bool:
        """A last evaluation may run a little past the time limit."""
        return self.interrupted or time.perf_counter() > self.deadline + LAST_EVALUATION_SECONDS

    @property
    def _lacks_rule(self) -> bool:
        return self.stats.rule.chosen is None and self.stats.rule.name is None

    def _check_rule(self) -> None:
        if self.config.limits.until_success is not None and self._lacks_rule:
            self.stats.rule.check()

    def _decide(self, save_at: float) -> tuple[bool, bool]:
        """Whether the run is over, and whether a checkpoint is due. A team decides as one."""
        now = time.perf_counter()
        flags = {
            "interrupted": self.interrupted,
            "full": self.disk.full,
            "late": now > self.deadline,
        }
        flags["due"] = self.group.leads and now >= save_at
        news = self.stats.news(self.collector.tracker) | flags
        messages = self.averaging.meet(news) if self.averaging else [news]
        self.stats.count(messages)
        self._check_rule()
        raised = {name: any(message[name] for message in messages) for name in flags}
        self.interrupted |= raised["interrupted"]
        self.disk.full = raised["full"]
        due = raised.pop("due")
        return any(raised.values()) or self.collector.steps >= self.max_steps, due

    def _equip(self, folder: RunFolder) -> Curiosity:
        """Give the engine its history, and see that its thread ends before that is closed."""
        engine, rank, path = self.collector.curiosity, self.group.rank, folder.history_path
        engine.history_mark = self.marks[rank]
        if rank:
            folder.path.mkdir(parents=True, exist_ok=True)  # it may be on another machine
            path = path.with_name(f"{path.name}-{rank}")
        if self.config.history:
            # Steps that no checkpoint covers are superseded, even if there is no checkpoint.
            engine.history_mark = engine.history_mark or BEGINNING
            self.stack.callback(engine.keep_history(path, resume=True).close)
        if self.collector.background is not None:
            self.stack.callback(self.collector.background.shutdown)
        return engine

    def _tensorboard(self, folder: RunFolder) -> Watcher:
        from torch.utils.tensorboard import SummaryWriter

        writer = SummaryWriter(folder.tensorboard_path, purge_step=self.collector.steps + 1)
        self.stack.callback(writer.close)

        def log(_: RunConfig, row: Mapping[str, Any]) -> None:
            for name, value in row.items():
                if name != "steps" and isinstance(value, int | float):
                    writer.add_scalar(name, value, row["steps"])

        return log

    def _progress(self) -> dict[str, Any]:
        stats = self.stats
        counts = {
            "steps": self.collector.steps,
            "seconds": self.seconds,
            "episodes": stats.episodes,
        }
        training, fresh = stats.settled.score(), self.validator.current
        return counts | figures(fresh if self.validator.solved else training or fresh)

    def _log(self, row: dict[str, Any]) -> None:
        self.latest |= row  # a rollout that is cut short lacks some figures
        if self.group.leads:
            self.folder.log(row)
            for watcher in self.watchers:
                watcher(self.config, row)

    def _mark(self) -> Any:
        engine = self.collector.curiosity
        return engine.history.mark() if engine.history else engine.history_mark

    def _save(self) -> None:
        messages = self.group.gather({"mark": self._mark()})
        self.marks[: self.group.size] = [message["mark"] for message in messages]
        if self.group.leads:
            self._write()

    def _write(self) -> None:
        engine = self.collector.curiosity
        state = {name: part.state() for name, part in self.parts.items()}
        state |= {
            "steps": self.collector.steps,
            "seconds": self.seconds,
            "other_marks": self.marks[1:],
            "masked": self.collector.masks.seen,
        }
        state["curiosity"] = engine.state()
        for learner, learned in ("agent", state["agent"]), ("reward", state["curiosity"]["reward"]):
            if _holds_nan(learned):
                raise Diverged(f"the {learner}'s weights are no longer finite")
        self.folder.save(state)
        self.folder.write_discoveries(engine.discoveries.found)


def _holds_nan(state: Any) -> bool:
    if isinstance(state, dict | list):
        return any(map(_holds_nan, state.values() if isinstance(state, dict) else state))
    return isinstance(state, np.ndarray) and state.dtype.kind == "f" and bool(np.isnan(state).any())
