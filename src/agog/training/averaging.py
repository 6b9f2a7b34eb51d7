"""Keeps the learners of a group's processes in step (ours).

Each process plays its own envs and learns from its own rollout. Then all take the mean of their
weights and statistics, and add each other's counts. Optimisers' moments, random generators,
queues of samples and episodes' memories stay each process's own.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import nn

from agog.agents.base import Agent
from agog.agents.collector import Collector
from agog.checkpoint import Stateful
from agog.engine.noise_filter import NoiseFilter
from agog.errors import AgogError
from agog.rewards import modern
from agog.rewards.wonder.change_counts import ChangeCounts
from agog.rewards.wonder.lifelong_counts import LifelongCounts
from agog.training.config import RunConfig
from agog.training.process_group import Message, ProcessGroup
from agog.util.stats import RunningMoments

# The others keep tables that each process numbers in its own way.
REWARDS = ("wonder", "none", "first-visit", *modern.REWARDS)
STATISTICS = RunningMoments, NoiseFilter, ChangeCounts  # whose arrays have a mean
HASHER = "kept", "fineness", "action_fineness"  # which have none, and are the leader's


def check_shareable(config: RunConfig) -> None:
    if config.agent != "ppo" or config.reward not in REWARDS:
        raise AgogError(
            f"several processes cannot share the agent {config.agent!r} with the reward "
            f"{config.reward!r}. They share 'ppo' with any of: {', '.join(REWARDS)}"
        )


class ParameterAveraging:
    """Takes an agent and a collector that are the same in every process, but for their envs.

    Attributes:
        steps: The whole group's, up to the last meeting.
    """

    def __init__(self, group: ProcessGroup, agent: Agent, collector: Collector) -> None:
        engine = collector.curiosity
        self.group, self.collector, self.hasher = group, collector, engine.hasher
        self.steps = collector.steps
        for rng in (agent.rng, engine.rng):
            rng.bit_generator.advance(group.rank << 100)  # type: ignore[attr-defined]
        found = _parts([agent, engine.reward, engine.noise_filter, engine.scale, engine.hasher])
        parts = list({id(part): part for part in found}.values())
        self.holders = [part for part in parts if isinstance(part, Stateful)]
        self.counts = [part for part in parts if isinstance(part, LifelongCounts)]
        for counts in self.counts:
            counts.news = []
        self.weights = [
            tensor
            for module in parts
            if isinstance(module, nn.Module)
            for tensor in (*module.parameters(False), *module.buffers(False))
            if tensor.is_floating_point()
        ]

    @property
    def likely_steps(self) -> int:
        """The group's steps, if the others have kept pace since the last meeting."""
        return self.steps + (self.collector.steps - self.steps) * self.group.size

    def meet(self, news: Message) -> list[Message]:
        """Come into step after a rollout. Returns every process's `news`."""
        collector = self.collector
        reports = self._exchange(
            {**news, "steps": collector.steps - self.steps, "unit": collector.unit.size}
        )
        self.steps = collector.steps = self.steps + sum(report["steps"] for report in reports)
        collector.unit.size = next((report["unit"] for report in reports if report["unit"]), 0.0)
        return reports

    def _exchange(self, news: Message) -> list[Message]:
        self.group.average(self.weights)
        figures = [_figures(holder) for holder in self.holders]
        messages = self.group.gather(
            {
                "news": news,
                "figures": figures,
                "hasher": {name: getattr(self.hasher, name) for name in HASHER},
                "counts": [counts.news for counts in self.counts],
            }
        )
        for place, holder in enumerate(self.holders):
            for name, own in figures[place].items():
                mean = sum(message["figures"][place][name] for message in messages) / len(messages)
                setattr(holder, name, mean if isinstance(own, np.ndarray) else float(mean))
        for name, values in messages[0]["hasher"].items():
            getattr(self.hasher, name)[:] = values
        for place, counts in enumerate(self.counts):
            for rank, message in enumerate(messages):
                for hashes, valid in message["counts"][place] if rank != self.group.rank else ():
                    counts.learn(hashes, valid)
            counts.news = []
        return [message["news"] for message in messages]


def _parts(value: Any) -> Iterator[Stateful | nn.Module]:
    """Every module, and every holder of state, that `value` saves."""
    inner: Any = ()
    if isinstance(value, nn.Module):
        inner = [*value.children(), *(v for v in vars(value).values() if isinstance(v, Stateful))]
    elif isinstance(value, Stateful):
        inner = [getattr(value, name) for name in value._saved_names()]
    if isinstance(value, nn.Module | Stateful):
        yield value
    for item in value if isinstance(value, list | tuple) else inner:
        yield from _parts(item)


def _figures(holder: Stateful) -> dict[str, Any]:
    kinds = float | np.ndarray if isinstance(holder, STATISTICS) else float
    saved = {name: getattr(holder, name) for name in holder._saved_names()}
    return {name: value for name, value in saved.items() if isinstance(value, kinds)}
