"""Reads a trained agent out of a run's folder."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agog.agents.base import Agent, Policy, Setup
from agog.checkpoint import Either, expect, reading, restored, within
from agog.checkpoint.run_folder import RunFolder
from agog.engine.units import RewardUnit
from agog.nets import checked_device, seeded
from agog.settings import configure
from agog.spaces import Layout
from agog.training.config import RunConfig
from agog.training.validation import BEST


class Loaded(NamedTuple):
    config: RunConfig
    state: Mapping[str, Any]  # the whole checkpoint
    agent: Agent
    steps: int  # for which that agent was trained
    path: Path  # of the checkpoint
    transferred: bool = False  # the plan's task is not the one that was trained on

    def policy(self, seed: int = 0, greedy: bool = False) -> Policy:
        """A policy for one env, which remembers what `evaluate` needs of its run."""
        policy = self.agent.policy(1, np.random.default_rng(seed), greedy)
        policy.origin = self._replace(state={"rule": self.state["rule"]})
        return policy


def load_policy(
    run: str | os.PathLike,
    *,
    seed: int = 0,
    greedy: bool = False,
    last: bool = False,
    network: str | type | None = None,
    agent: str | type | None = None,
) -> Policy:
    """Return a run's best policy, for one env. Nothing that the run names is imported.

    Call `policy(obs)` for each action, and `policy.reset()` before each new episode.

    Args:
        run: The run's folder.
        seed: Seeds the policy's own random generator.
        greedy: Take the likeliest action, instead of drawing one.
        last: Give the policy that training ended with, even if an earlier one was better.
        network: The class that the run was trained with, if that is your own.
        agent: Likewise.
    """
    return load_run(run, last, {"network": network, "agent": agent}).policy(seed, greedy)


def load_run(
    run: str | os.PathLike,
    last: bool = False,
    parts: Mapping[str, Any] | None = None,
    imports: bool = False,
) -> Loaded:
    """Read a run's plan and checkpoint, and rebuild its best or its `last` agent on the CPU.

    `parts` are the user's classes. With `imports`, those that the run names need not be given.
    """
    folder = RunFolder(run)
    config = RunConfig.from_json(folder.read_settings())
    config = config.given_again(parts or {}, ("agent", "network"), imports)
    state, path = folder.load(), folder.checkpoint_path
    with reading(path):
        expect(best := state["validator"]["best"], Either(None, BEST), "validator", "best")
        chosen = best if best and best["serves"] and best["agent"] and not last else state
        return Loaded(
            config, state, _rebuilt(config, state, chosen["agent"]), chosen["steps"], path
        )


def trained_layouts(state: Mapping[str, Any]) -> tuple[Layout, Layout]:
    """Those of a checkpoint's observations and actions."""
    described = state["curiosity"]["observations"], state["curiosity"]["actions"]
    return Layout.from_description(described[0]), Layout.from_description(described[1])


def _rebuilt(config: RunConfig, state: Mapping[str, Any], learned: Mapping[str, Any]) -> Agent:
    kind = config.part("agent")
    names = {entry.name for entry in fields(kind.Settings)} & config.overrides.keys()
    setup = Setup(
        *trained_layouts(state),
        configure(kind.Settings, {name: config.overrides[name] for name in names}),
        np.random.default_rng(0),
        checked_device("cpu"),
        restored(RewardUnit(), state["unit"]),
        config.part("network"),
        masked=restored(False, state["masked"]),
    )
    with seeded(np.random.default_rng(0)):  # a user's agent draws on PyTorch's own generator
        agent = kind(setup)
    with config.fitting("agent", "network"), within("agent"):
        return restored(agent, learned)
