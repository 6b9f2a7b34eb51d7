"""The one run driver: stopping, metrics, checkpoints and resuming, for every agent."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from agog.agents import AGENTS
from agog.agents.arena import Arena
from agog.agents.base import Setup
from agog.agents.disk import DiskWatch
from agog.agents.plan import Limits, Plan
from agog.agents.sharing import Sharing, check_shareable
from agog.agents.team import ALONE, Team
from agog.checkpoint import COUNT, Either, expect, naming, restored, within
from agog.curiosity import Curiosity
from agog.diagnostics import diagnose
from agog.envs.episodes import Scoreboard
from agog.errors import AgogError, require
from agog.history.segments import BEGINNING
from agog.interrupts import stopping_on_signals
from agog.nets import checked_device
from agog.rewards.building import reward_class
from agog.runs import RunFolder
from agog.settings import configure, resolve
from agog.spaces import Layout

CHECKPOINT_SECONDS = 5.0  # at least, and long enough that saving takes 1% of the time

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
        folder = RunFolder.named(name) if out is None else RunFolder(out)
        stack.callback(folder.release)
        folder.claim()
        return str(folder.path)

    if out is not None:
        team.from_leader(RunFolder(out).check_unused)
    with ExitStack() as stack:
        run = Run(plan, stack, team)
        return run.drive(RunFolder(team.from_leader(claim)), watch)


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
        return folder.load() if folder.has_checkpoint() else None

    folder = RunFolder(path)
    plan = Plan.from_json(team.from_leader(folder.read_settings))
    plan = replace(plan, limits=limits or plan.limits, **changes)
    with ExitStack() as stack:
        with naming(folder.checkpoint_path):
            run = Run(plan, stack, team, team.from_leader(take_over))
        team.from_leader(lambda: folder.rewind_metrics(run.arena.steps))
        if team.leads and (run.solved or run.arena.steps >= plan.limits.max_steps):
            logging.getLogger("agog").warning(
                f"the run had met its limit already, at {run.arena.steps:,} steps. "
                "To go on, give a larger --steps, which is the run's total"
            )
        return run.drive(folder, watch)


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
        self, plan: Plan, stack: ExitStack, team: Team, state: Mapping[str, Any] | None = None
    ) -> None:
        self.started = time.perf_counter()
        self.stack, self.team = stack, team
        torch.set_num_threads(1)
        if plan.tensorboard:
            require("tensorboard", "tensorboard")
        task, device = plan.task, checked_device(team.device(plan.device))
        kind = resolve("agent", plan.agent, AGENTS)
        if team.size > 1:
            check_shareable(plan)
        chosen, options = plan.split_overrides(kind.Settings, reward_class(plan.reward).Settings)
        num_envs = configure(kind.Settings, chosen).num_envs
        scoreboard = Scoreboard(num_envs, plan.success, task.spec().reward_threshold)
        backend = task.backend(plan.backend)

        # A simulator cannot be restored, so each resume plays fresh episodes.
        env_seed = derived_seed(plan.seed, 0, state["steps"] if state else 0, team.rank)
        envs = stack.enter_context(
            closing(task.make_vector(num_envs, env_seed, backend, plan.threads))
        )
        layouts = task.layouts(envs)
        defaults = kind.defaults(*layouts, curious=plan.reward != "none")
        settings = configure(kind.Settings, {**defaults, **chosen})
        rng = np.random.default_rng([plan.seed, 1])
        self.agent = kind(Setup(*layouts, settings, rng, device))
        self.arena = Arena(envs, layouts, scoreboard, env_seed)
        self.plan = replace(plan, backend=backend, overrides={**plan.overrides, **asdict(settings)})
        self.seconds, self.interrupted = 0.0, False
        if state is None:
            self.agent.begin()
            seed = derived_seed(plan.seed, 2)
            self.arena.curiosity = Curiosity(
                *layouts, num_envs, reward=plan.reward, seed=seed, device=device, **options
            )
        else:
            check_same_spaces(layouts, state)
            self.arena.curiosity = Curiosity.from_state(
                state["curiosity"], num_envs, device, plan.reward
            )
            for name, part in ("agent", self.agent), ("scoreboard", scoreboard):
                with within(name):
                    restored(part, state[name])
            self.arena.steps, self.seconds = state["steps"], state["seconds"]

        # Where each process's history has got to, also for those that a larger team once had.
        others = (state or {}).get("other_marks", [])
        expect(others, [Either(None, (int, COUNT))], "other_marks")
        self.marks = [self.arena.curiosity.history_mark, *others]
        self.marks += [None] * (team.size - len(self.marks))
        self.sharing = Sharing(team, self.agent, self.arena) if team.size > 1 else None
        self.board = self.sharing.board if self.sharing else scoreboard
        if plan.threads > 1:
            self._share_threads(plan.threads)

    def _share_threads(self, threads: int) -> None:
        """The engine learns beside the agent. Only convolutions gain from PyTorch's own threads."""
        self.arena.background = ThreadPoolExecutor(1)
        # Asking fixes that thread's count at one, whatever is set here later.
        self.arena.background.submit(torch.get_num_threads).result()
        if self.arena.observations.shape.images and self.agent.setup.device.type == "cpu":
            torch.set_num_threads(threads)

    @property
    def solved(self) -> bool:
        wanted = self.plan.limits.until_success
        return wanted is not None and self.board.reached(wanted)

    def drive(self, folder: RunFolder, watch: Watcher | None) -> dict[str, Any]:
        """Train until a limit is reached or a signal comes, and leave a checkpoint."""
        plan, arena, leads = self.plan, self.arena, self.team.leads
        self.max_steps = plan.limits.max_steps
        self.deadline = self.started + 60 * (plan.limits.minutes or np.inf)
        self.disk = disk = DiskWatch(folder, self.max_steps)
        arena.should_stop = self._should_stop
        with stopping_on_signals(self):
            self.team.from_leader(lambda: folder.write_settings(asdict(plan)))
            engine = self._equip(folder)
            watchers = [watch] if watch else []
            watchers += [self._tensorboard(folder)] if plan.tensorboard and leads else []
            latest = {**self._progress(), **engine.diagnostics}
            origin = time.perf_counter() - self.seconds
            save_at = 0.0
            over, _ = self._decide(save_at)
            while not over:
                figures = self.agent.advance(arena)
                arena.curiosity.learn()  # this waits for the background
                if engine.history is not None:
                    figures["history_bytes"] = engine.history.bytes
                over, due = self._decide(save_at)
                now = time.perf_counter()
                self.seconds = now - origin
                row = {**self._progress(), **figures, **engine.diagnostics}
                latest |= row  # a rollout that is cut short lacks some figures
                if leads:
                    folder.log(row)
                    for watcher in watchers:
                        watcher(plan, row)
                if due and not over:
                    self._save(folder)
                    save_at = now + max(CHECKPOINT_SECONDS, 100 * (time.perf_counter() - now))
                if engine.history is not None and not over:
                    disk.check(arena.steps, engine.history.bytes)
            self._save(folder)
        return {
            "env": plan.task.env,
            "reward": plan.reward,
            "seed": plan.seed,
            "backend": plan.backend,
            **self._progress(),
            "seconds": time.perf_counter() - self.started,
            "training_seconds": self.seconds,
            "success_rule": self.board.rule,
            "solved": self.solved,
            "interrupted": self.interrupted,
            "disk_full": disk.full,
            "history_bytes": engine.history and engine.history.bytes,
            "discoveries": len(engine.discoveries.found),
            "run": str(folder.path),
            "diagnosis": diagnose(latest),
        }

    def _should_stop(self) -> bool:
        steps = self.sharing.likely_steps if self.sharing else self.arena.steps
        late = time.perf_counter() > self.deadline
        return self.interrupted or self.disk.full or steps >= self.max_steps or late or self.solved

    def _decide(self, save_at: float) -> tuple[bool, bool]:
        """Whether the run is over, and whether a checkpoint is due. A team decides as one."""
        now = time.perf_counter()
        if self.sharing is None:
            return self._should_stop(), now >= save_at
        raised = self.sharing.meet(
            interrupted=self.interrupted,
            full=self.disk.full,
            late=now > self.deadline,
            due=self.team.leads and now >= save_at,
        )
        self.interrupted |= raised["interrupted"]
        self.disk.full = raised["full"]
        due = raised.pop("due")
        return any(raised.values()) or self.arena.steps >= self.max_steps or self.solved, due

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
        return counts | board.recent()

    def _save(self, folder: RunFolder) -> None:
        engine = self.arena.curiosity
        own = {"mark": engine.history.mark() if engine.history else engine.history_mark}
        self.marks[: self.team.size] = [message["mark"] for message in self.team.gather(own)]
        if self.team.leads:
            folder.save(self._state())
            folder.write_discoveries(engine.discoveries.found)

    def _state(self) -> dict[str, Any]:
        return {
            "steps": self.arena.steps,
            "seconds": self.seconds,
            "scoreboard": self.board.state(),
            "other_marks": self.marks[1:],
            "agent": self.agent.state(),
            "curiosity": self.arena.curiosity.state(),
        }
