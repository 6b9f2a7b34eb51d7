"""Builds the parts of a run, new or from a checkpoint."""

import json
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from agog.agents.base import Agent, BadAction, Setup
from agog.agents.collector import Collector
from agog.checkpoint import COUNT, Either, expect, restored, within
from agog.engine.curiosity import Curiosity
from agog.engine.scaling import SHARE
from agog.engine.schedule import weight_at
from agog.engine.units import RewardUnit
from agog.envs.episodes import EpisodeTracker
from agog.envs.success import NoRule
from agog.errors import AgogError, require
from agog.nets import checked_device, seeded
from agog.settings import configure
from agog.spaces import Layout
from agog.training.averaging import ParameterAveraging, check_shareable
from agog.training.config import PARTS, RunConfig
from agog.training.episode_stats import EpisodeStats
from agog.training.loading import trained_layouts
from agog.training.process_group import ProcessGroup
from agog.training.validation import Validator
from agog.training.watchdog import Watchdog
from agog.util.sizing import afford_checkpoint

YOUNG_SECONDS = 60.0


def derived_seed(*entropy: int) -> int:
    """Back ends give env i the seed plus i, so neighbouring seeds must land far apart."""
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 2)


@contextmanager
def one_thread() -> Iterator[None]:
    """The batches are too small to share out. The caller gets its count of threads back."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def check_same_spaces(layouts: tuple[Layout, Layout], trained: tuple[Layout, Layout]) -> None:
    """Raise if the environment's spaces are not those that an agent was trained on."""
    for name, new, old in zip(("observations", "actions"), layouts, trained, strict=True):
        if new != old:
            raise AgogError(f"the run was trained on other {name} ({old}) than these ({new})")


class Run:
    """Everything that a config builds. Its mistakes surface here, before a file is written."""

    def __init__(
        self,
        config: RunConfig,
        stack: ExitStack,
        group: ProcessGroup,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        self.started = time.perf_counter()
        self.config, self.stack, self.group, self.resumed = config, stack, group, state is not None
        self.seconds, self.interrupted = 0.0, False
        self.deadline = self.started + 60 * (config.limits.minutes or np.inf)
        if config.tensorboard:
            require("tensorboard", "tensorboard")
        device = checked_device(group.device(config.device))
        chosen, options = config.split_overrides()
        if group.size > 1:
            check_shareable(config)
        # A simulator cannot be restored, so each resume plays fresh episodes.
        env_seed = derived_seed(config.seed, 0, state["steps"] if state else 0, group.rank)
        stack.enter_context(one_thread())
        stack.enter_context(torch.enable_grad())
        # For a user's code: PyTorch's generator is seeded, and the caller gets its own back.
        stack.enter_context(seeded(np.random.default_rng([env_seed, 5])))
        self._build_agent(chosen, env_seed, device, state)
        if state is None:
            self._begin(options, device)
        else:
            with config.fitting(*PARTS):
                self._restore(state, device)
        _check_storable(self.config.overrides)

        # Where each process's history has got to, also for those that a larger group once had.
        others = state["other_marks"] if state else []
        expect(others, [Either(None, (int, COUNT))], "other_marks")
        self.marks = [self.collector.curiosity.history_mark, *others]
        self.marks += [None] * (group.size - len(self.marks))
        self.averaging = (
            ParameterAveraging(group, self.agent, self.collector) if group.size > 1 else None
        )
        self.check_rule()
        if config.threads > 1:
            self._share_threads(config.threads)

    def _build_agent(
        self,
        chosen: dict[str, Any],
        env_seed: int,
        device: torch.device,
        state: Mapping[str, Any] | None,
    ) -> None:
        """Open the envs, and make the agent and all that surrounds it but the engine."""
        config, task = self.config, self.config.task
        kind, network = config.part("agent"), config.part("network")
        configure(kind.Settings, chosen)
        rule, backend = config.success_rule(), task.backend(config.backend)
        if fixed := task.fixed_envs:
            if state is None and chosen.get("num_envs", fixed) != fixed:
                raise AgogError(f"the env that was given fixes num_envs at {fixed}")
            chosen = {**chosen, "num_envs": fixed}

        def settings_for(*layouts: Layout) -> Any:
            defaults = kind.defaults(*layouts)
            settings = configure(kind.Settings, {**defaults, **chosen})
            # A stored network keeps its shape, whatever a new one would get.
            return kind.sized(*layouts, settings, chosen if state is None else asdict(settings))

        making = lambda *layouts: settings_for(*layouts).num_envs, env_seed, backend, config.threads
        self.watchdog = self.stack.enter_context(Watchdog(self.deadline, lambda: self.interrupted))
        envs = self.watchdog.open(partial(task.make_vector, *making, workers=config.workers))
        layouts = task.layouts(envs)
        if state is not None:
            check_same_spaces(layouts, trained := trained_layouts(state))
            # An older run may have rounded its pictures, and must go on seeing them so.
            layouts = trained[0], layouts[1]
        settings, unit = replace(settings_for(*layouts), num_envs=envs.num_envs), RewardUnit()
        rng = np.random.default_rng([config.seed, 1])
        self.agent: Agent = kind(Setup(*layouts, settings, rng, device, unit, network))
        if network is not None and not _holds(self.agent, network):
            raise AgogError(f"the agent {config.agent!r} takes no network: 'ppo' does")
        self.stats = EpisodeStats(rule, task.time_limit)
        tracker = EpisodeTracker(rule, envs.num_envs)
        self.collector = Collector(envs, layouts, tracker, unit, env_seed, config.action_masks)
        self.validator = Validator(
            self.agent, self.collector, self.stats, self.group, config.limits.goal, config.seed
        )
        self.parts = {"agent": self.agent, "episodes": self.stats, "rule": rule, "unit": unit}
        self.parts["validator"] = self.validator
        overrides = {**config.overrides, **asdict(settings)}
        self.config = replace(config, backend=backend, overrides=overrides)

    def _begin(self, options: dict[str, Any], device: torch.device) -> None:
        config, collector = self.config, self.collector
        self.agent.begin()
        collector.curiosity = engine = Curiosity(
            collector.observations,
            collector.actions,
            collector.num_envs,
            reward=config.given("reward"),
            encoder=config.given("encoder"),
            bonus_keys=config.bonus_keys,
            seed=derived_seed(config.seed, 2),
            device=device,
            **options,
        )
        afford_checkpoint([engine.state(), *[self.agent.state()] * 2])  # and its best copy
        if engine.weight is not None:  # it is in the task's unit, and so tells that unit
            collector.unit.size = abs(weight_at(engine.weight, 0)) / SHARE

    def _restore(self, state: Mapping[str, Any], device: torch.device) -> None:
        config, collector = self.config, self.collector
        own = {kind: config.given(kind) for kind in ("reward", "encoder")}
        collector.curiosity = Curiosity.from_state(
            state["curiosity"], collector.num_envs, device, **own
        )
        for name, part in self.parts.items():
            with within(name):
                restored(part, state[name])
        collector.steps, self.seconds = state["steps"], state["seconds"]

    def _share_threads(self, threads: int) -> None:
        """The engine learns beside the agent. Only convolutions gain from PyTorch's own threads."""
        self.collector.background = ThreadPoolExecutor(1)
        # Asking fixes that thread's count at one, whatever is set here later.
        self.collector.background.submit(torch.get_num_threads).result()
        if self.collector.observations.shape.images and self.agent.setup.device.type == "cpu":
            torch.set_num_threads(threads)

    @property
    def young(self) -> bool:
        """Whether to start again costs less than to resume."""
        return not self.resumed and time.perf_counter() - self.started < YOUNG_SECONDS

    def voided_by(self, error: AgogError) -> bool:
        """Whether this mistake, which only playing could show, leaves nothing worth resuming."""
        unstarted = not self.collector.steps and isinstance(error, BadAction)
        return self.young and (unstarted or isinstance(error, NoRule))

    @property
    def lacks_rule(self) -> bool:
        """Whether the goal is a rate of success, and nothing says what success is."""
        rule = self.stats.rule
        wanted = self.config.limits.until_success is not None
        return wanted and rule.chosen is None and rule.name is None

    def check_rule(self) -> None:
        if self.lacks_rule:
            self.stats.rule.check()


def _holds(agent: Agent, network: type) -> bool:
    """Whether the agent has built this network. One that ignored it would mislead its user."""
    modules = [part for part in vars(agent).values() if isinstance(part, torch.nn.Module)]
    return any(isinstance(inner, network) for part in modules for inner in part.modules())


def _check_storable(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        try:
            json.dumps(value)
        except (TypeError, ValueError):
            raise AgogError(
                f"a run's folder cannot hold the setting {name}={value!r}: "
                "give a number, text, or a list of points"
            ) from None
