"""Builds the parts of a run, new or from a checkpoint."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from agog.agents import AGENTS
from agog.agents.base import Agent, Setup, check_agent
from agog.agents.collector import Collector
from agog.checkpoint import COUNT, Either, expect, restored, within
from agog.engine.curiosity import Curiosity
from agog.engine.scaling import SHARE
from agog.engine.schedule import weight_at
from agog.engine.units import RewardUnit
from agog.envs.episodes import EpisodeTracker
from agog.errors import AgogError, require
from agog.nets import checked_device, seeded
from agog.rewards.building import reward_class
from agog.settings import configure, resolve
from agog.spaces import Layout
from agog.training.averaging import ParameterAveraging, check_shareable
from agog.training.config import RunConfig
from agog.training.episode_stats import EpisodeStats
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
        stack.enter_context(one_thread())
        if config.tensorboard:
            require("tensorboard", "tensorboard")
        task, device = config.task, checked_device(group.device(config.device))
        kind = resolve("agent", config.agent, AGENTS, Agent)
        check_agent(kind)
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
        # For a user's code: PyTorch's generator is seeded, and the caller gets its own back.
        stack.enter_context(seeded(np.random.default_rng([env_seed, 5])))
        stack.enter_context(torch.enable_grad())
        making = lambda *layouts: settings_for(*layouts).num_envs, env_seed, backend, config.threads
        self.watchdog = stack.enter_context(Watchdog(self.deadline, lambda: self.interrupted))
        envs = self.watchdog.open(partial(task.make_vector, *making))
        layouts, num_envs = task.layouts(envs), envs.num_envs
        if state is not None:
            check_same_spaces(layouts, state)
            # An older run may have rounded its pictures, and must go on seeing them so.
            layouts = Layout.from_description(state["curiosity"]["observations"]), layouts[1]
        settings, unit = replace(settings_for(*layouts), num_envs=num_envs), RewardUnit()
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
        self.check_rule()
        if config.threads > 1:
            self._share_threads(config.threads)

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

    @property
    def lacks_rule(self) -> bool:
        """Whether the goal is a rate of success, and nothing says what success is."""
        rule = self.stats.rule
        wanted = self.config.limits.until_success is not None
        return wanted and rule.chosen is None and rule.name is None

    def check_rule(self) -> None:
        if self.lacks_rule:
            self.stats.rule.check()
