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
from agog.agents.collector import Arena, Diverged
from agog.checkpoint import COUNT, Either, expect, naming, restored, within
from agog.checkpoint.run_folder import RunFolder
from agog.engine.curiosity import Curiosity
from agog.engine.diagnostics import diagnose
from agog.engine.scaling import SHARE
from agog.engine.schedule import weight_at
from agog.engine.units import RewardUnit
from agog.envs.episodes import EpisodeTracker, figures
from agog.envs.success import NoRule
from agog.envs.task import Task
from agog.errors import AgogError, require
from agog.history.segments import BEGINNING
from agog.nets import checked_device
from agog.rewards.building import reward_class
from agog.settings import configure, resolve
from agog.spaces import Layout
from agog.training.averaging import Sharing, check_shareable
from agog.training.config import Limits, Plan
from agog.training.disk import DiskWatch
from agog.training.episode_stats import Scoreboard
from agog.training.process_group import ALONE, Team
from agog.training.validation import Validator
from agog.training.watchdog import Watchdog
from agog.util.interrupts import stopping_on_signals
from agog.util.sizing import afford_checkpoint

CHECKPOINT_SECONDS = 5.0  # at least, and long enough that saving takes 1% of the time
LAST_EVALUATION_SECONDS = 2.0
YOUNG_SECONDS = 60.0

Watcher = Callable[[Plan, Mapping[str, Any]], None]


def train(
    plan: Plan,
    out: str | os.PathLike | None = None,
    watch: Watcher | None = None,
    team: Team = ALONE,
) -> dict[str, Any]:
    """Train in a new folder, by default under runs/. Returns the summary.

    `watch` is called with the plan and each row of metrics, in the team's leader.
    """

    def claim() -> str:
        name = f"{plan.task.env}-{plan.reward}-{plan.seed}"
        claimed.append(folder := RunFolder.named(name) if out is None else RunFolder(out))
        stack.callback(folder.release)
        folder.claim()
        return str(folder.path)

    if out is not None:
        team.from_leader(RunFolder(out).check_unused)
    claimed: list[RunFolder] = []
    try:
        with ExitStack() as stack:
            run = Run(plan, stack, team)
            return run.drive(RunFolder(team.from_leader(claim)), watch)
    except NoRule:
        # Only episodes can show this mistake. The mended command should find the folder free.
        if claimed and run.young:
            claimed[0].discard()
        raise


def resume(
    path: str | os.PathLike,
    limits: Limits | None = None,
    watch: Watcher | None = None,
    team: Team = ALONE,
    **changes: Any,
) -> dict[str, Any]:
    """Go on from a folder's last checkpoint. `limits` replace the old; `changes` are the plan's."""

    def take_over() -> dict[str, Any] | None:
        folder.lock()
        stack.callback(folder.release)
        if not folder.has_checkpoint() and not folder.read_metrics():
            return None  # it was killed before it had saved or logged anything
        state = folder.load()
        if plan.success != stored.success:
            state["rule"] = plan.success_rule().state()
        return state

    folder = RunFolder(path)
    stored = Plan.from_json(team.from_leader(folder.read_settings))
    plan = replace(stored, limits=limits or stored.limits, **changes)
    with ExitStack() as stack:
        with naming(folder.checkpoint_path):
            run = Run(plan, stack, team, team.from_leader(take_over))
        team.from_leader(lambda: folder.rewind_metrics(run.arena.steps))
        steps, summary = run.arena.steps, run.drive(folder, watch)
    if team.leads and summary["steps"] == steps and not summary["interrupted"]:
        logging.getLogger("agog").warning(
            f"the run had met its limit already, at {steps:,} steps. "
            "To go on, give a larger --steps, which is the run's total"
        )
    return summary


def derived_seed(*entropy: int) -> int:
    """Back ends give env i the seed plus i, so neighbouring seeds must land far apart."""
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 2)


def time_limit(task: Task) -> int | None:
    """The limit that Gymnasium puts on an episode's steps. An env may have one of its own."""
    limit = task.env_kwargs.get("max_episode_steps") or task.spec().max_episode_steps
    return limit if limit and limit > 0 else None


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
        self, plan: Plan, stack: ExitStack, team: Team, state: Mapping[str, Any] | None = None
    ) -> None:
        self.started = time.perf_counter()
        self.stack, self.team, self.resumed = stack, team, state is not None
        self.seconds, self.interrupted = 0.0, False
        self.deadline = self.started + 60 * (plan.limits.minutes or np.inf)
        torch.set_num_threads(1)
        if plan.tensorboard:
            require("tensorboard", "tensorboard")
        task, device = plan.task, checked_device(team.device(plan.device))
        kind = resolve("agent", plan.agent, AGENTS, Agent)
        if team.size > 1:
            check_shareable(plan)
        chosen, options = plan.split_overrides(kind.Settings, reward_class(plan.reward).Settings)
        configure(kind.Settings, chosen)
        rule, backend = plan.success_rule(), task.backend(plan.backend)

        def settings_for(*layouts: Layout) -> Any:
            defaults = kind.defaults(*layouts, curious=plan.reward != "none")
            settings = configure(kind.Settings, {**defaults, **chosen})
            # A stored network keeps its shape, whatever a new one would get.
            return kind.sized(*layouts, settings, chosen if state is None else asdict(settings))

        # A simulator cannot be restored, so each resume plays fresh episodes.
        env_seed = derived_seed(plan.seed, 0, state["steps"] if state else 0, team.rank)
        making = lambda *layouts: settings_for(*layouts).num_envs, env_seed, backend, plan.threads
        self.watchdog = stack.enter_context(Watchdog(self.deadline, lambda: self.interrupted))
        envs = self.watchdog.open(partial(task.make_vector, *making))
        layouts, num_envs = task.layouts(envs), envs.num_envs
        if state is not None:
            check_same_spaces(layouts, state)
            # An older run may have rounded its pictures, and must go on seeing them so.
            layouts = Layout.from_description(state["curiosity"]["observations"]), layouts[1]
        settings, unit = settings_for(*layouts), RewardUnit()
        self.agent = kind(
            Setup(*layouts, settings, np.random.default_rng([plan.seed, 1]), device, unit)
        )
        self.board = Scoreboard(rule, time_limit(task))
        self.arena = arena = Arena(envs, layouts, EpisodeTracker(rule, num_envs), unit, env_seed)
        self.validator = Validator(self.agent, arena, self.board, team, plan.limits.goal, plan.seed)
        self.parts = {"agent": self.agent, "scoreboard": self.board, "rule": rule, "unit": unit}
        self.parts["validator"] = self.validator
        self.plan = replace(plan, backend=backend, overrides={**plan.overrides, **asdict(settings)})
        if state is None:
            self.agent.begin()
            seed = derived_seed(plan.seed, 2)
            arena.curiosity = engine = Curiosity(
                *layouts, num_envs, reward=plan.reward, seed=seed, device=device, **options
            )
            afford_checkpoint([engine.state(), *[self.agent.state()] * 2])  # and its best copy
            if engine.weight is not None:  # it is in the task's unit, and so tells that unit
                unit.size = abs(weight_at(engine.weight, 0)) / SHARE
        else:
            arena.curiosity = Curiosity.from_state(
                state["curiosity"], num_envs, device, plan.reward
            )
            for name, part in self.parts.items():
                with within(name):
                    restored(part, state[name])
            arena.steps, self.seconds = state["steps"], state["seconds"]

        # Where each process's history has got to, also for those that a larger team once had.
        others = state["other_marks"] if state else []
        expect(others, [Either(None, (int, COUNT))], "other_marks")
        self.marks = [arena.curiosity.history_mark, *others]
        self.marks += [None] * (team.size - len(self.marks))
        self.sharing = Sharing(team, self.agent, arena) if team.size > 1 else None
        self._check_rule()
        if plan.threads > 1:
            self._share_threads(plan.threads)

    def _share_threads(self, threads: int) -> None:
        """The engine learns beside the agent. Only convolutions gain from PyTorch's own threads."""
        self.arena.background = ThreadPoolExecutor(1)
        # Asking fixes that thread's count at one, whatever is set here later.
        self.arena.background.submit(torch.get_num_threads).result()
        if self.arena.observations.shape.images and self.agent.setup.device.type == "cpu":
            torch.set_num_threads(threads)

    def drive(self, folder: RunFolder, watch: Watcher | None) -> dict[str, Any]:
        """Train until a limit is reached or a signal comes, and leave a checkpoint."""
        plan, validator = self.plan, self.validator
        self.folder, self.max_steps = folder, plan.limits.max_steps
        self.disk = DiskWatch(folder, self.max_steps, self.deadline)
        self.arena.should_stop = self._should_stop
        with stopping_on_signals(self):
            self.team.from_leader(lambda: folder.write_settings(asdict(plan)))
            engine = self._equip(folder)
            self.watchers = [watch] if watch else []
            self.watchers += (
                [self._tensorboard(folder)] if plan.tensorboard and self.team.leads else []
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
        if plan.success is not None and self.board.episodes and not self.interrupted:
            self.board.rule.check()
        result = self._progress()
        return {
            "env": plan.task.env,
            "reward": plan.reward,
            "seed": plan.seed,
            "backend": plan.backend,
            **result,
            "seconds": time.perf_counter() - self.started,
            "training_seconds": self.seconds,
            "eval_steps": validator.steps,
            "eval_seconds": validator.seconds,
            "policy_steps": validator.policy_steps,
            "success_rule": self.board.rule.name,
            "solved": validator.solved,
            "missed": plan.limits.goal is not None and not validator.solved,
            "interrupted": self.interrupted,
            "disk_full": self.disk.full,
            "history_bytes": engine.history and engine.history.bytes,
            "discoveries": len(engine.discoveries.found),
            "run": str(folder.path),
            "diagnosis": diagnose(self.latest | result),
        }

    def _loop(self) -> None:
        arena, validator = self.arena, self.validator
        engine, save_at = arena.curiosity, 0.0
        if self.resumed and self.board.episodes:
            validator.review(self._must_hurry)
        over, _ = self._decide(save_at)
        over |= validator.solved
        while not over:
            known, spent = engine.diagnostics, validator.steps
            row = self.agent.advance(arena)
            arena.curiosity.learn()  # this waits for the background
            row |= arena.figures() | ({} if engine.diagnostics is known else engine.diagnostics)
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
                self.disk.check(arena.steps, engine.history.bytes)
        self._save()

    def _rescue(self, error: AgogError) -> str:
        """Save what can be saved after a fault, and return what to tell the user."""
        arena, folder = self.arena, self.folder
        if isinstance(error, Diverged):
            return (
                f"the learner diverged at {arena.steps:,} steps: {error}. Try a lower learning "
                f"rate. {folder.path} keeps the last finite checkpoint"
            )
        if isinstance(error, NoRule) and self.young:
            return str(error)
        if len(arena.recorder):
            arena.collect()
        self.seconds = time.perf_counter() - self.origin
        if self.team.leads:  # the other processes may be gone, and are not asked
            self.marks[0] = self._mark()
            self._write()
        return (
            f"{error}\nThe run is saved at {arena.steps:,} steps. "
            f"Go on with: agog train --resume {quote(str(folder.path))}"
        )

    @property
    def young(self) -> bool:
        """Whether to start again costs less than to resume."""
        return not self.resumed and time.perf_counter() - self.started < YOUNG_SECONDS

    def _should_stop(self) -> bool:
        steps = self.sharing.likely_steps if self.sharing else self.arena.steps
        late = time.perf_counter() > self.deadline
        refused = self.plan.limits.until_success is not None and self._lacks_rule
        return self.interrupted or self.disk.full or steps >= self.max_steps or late or refused

    def _must_hurry(self) -> bool:
        """A last evaluation may run a little past the time limit."""
        return self.interrupted or time.perf_counter() > self.deadline + LAST_EVALUATION_SECONDS

    @property
    def _lacks_rule(self) -> bool:
        return self.board.rule.chosen is None and self.board.rule.name is None

    def _check_rule(self) -> None:
        if self.plan.limits.until_success is not None and self._lacks_rule:
            self.board.rule.check()

    def _decide(self, save_at: float) -> tuple[bool, bool]:
        """Whether the run is over, and whether a checkpoint is due. A team decides as one."""
        now = time.perf_counter()
        flags = {
            "interrupted": self.interrupted,
            "full": self.disk.full,
            "late": now > self.deadline,
        }
        flags["due"] = self.team.leads and now >= save_at
        news = self.board.news(self.arena.tracker) | flags
        messages = self.sharing.meet(news) if self.sharing else [news]
        self.board.count(messages)
        self._check_rule()
        raised = {name: any(message[name] for message in messages) for name in flags}
        self.interrupted |= raised["interrupted"]
        self.disk.full = raised["full"]
        due = raised.pop("due")
        return any(raised.values()) or self.arena.steps >= self.max_steps, due

    def _equip(self, folder: RunFolder) -> Curiosity:
        """Give the engine its history, and see that its thread ends before that is closed."""
        engine, rank, path = self.arena.curiosity, self.team.rank, folder.history_path
        engine.history_mark = self.marks[rank]
        if rank:
            folder.path.mkdir(parents=True, exist_ok=True)  # it may be on another machine
            path = path.with_name(f"{path.name}-{rank}")
        if self.plan.history:
            # Steps that no checkpoint covers are superseded, even if there is no checkpoint.
            engine.history_mark = engine.history_mark or BEGINNING
            self.stack.callback(engine.keep_history(path, resume=True).close)
        if self.arena.background is not None:
            self.stack.callback(self.arena.background.shutdown)
        return engine

    def _tensorboard(self, folder: RunFolder) -> Watcher:
        from torch.utils.tensorboard import SummaryWriter

        writer = SummaryWriter(folder.tensorboard_path, purge_step=self.arena.steps + 1)
        self.stack.callback(writer.close)

        def log(_: Plan, row: Mapping[str, Any]) -> None:
            for name, value in row.items():
                if name != "steps" and isinstance(value, int | float):
                    writer.add_scalar(name, value, row["steps"])

        return log

    def _progress(self) -> dict[str, Any]:
        board = self.board
        counts = {"steps": self.arena.steps, "seconds": self.seconds, "episodes": board.episodes}
        training, fresh = board.settled.score(), self.validator.current
        return counts | figures(fresh if self.validator.solved else training or fresh)

    def _log(self, row: dict[str, Any]) -> None:
        self.latest |= row  # a rollout that is cut short lacks some figures
        if self.team.leads:
            self.folder.log(row)
            for watcher in self.watchers:
                watcher(self.plan, row)

    def _mark(self) -> Any:
        engine = self.arena.curiosity
        return engine.history.mark() if engine.history else engine.history_mark

    def _save(self) -> None:
        messages = self.team.gather({"mark": self._mark()})
        self.marks[: self.team.size] = [message["mark"] for message in messages]
        if self.team.leads:
            self._write()

    def _write(self) -> None:
        engine = self.arena.curiosity
        state = {name: part.state() for name, part in self.parts.items()}
        state |= {"steps": self.arena.steps, "seconds": self.seconds, "other_marks": self.marks[1:]}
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
