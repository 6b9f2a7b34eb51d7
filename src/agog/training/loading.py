"""Reads a trained agent out of a run's folder."""

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from agog.agents import AGENTS
from agog.agents.base import Agent, Policy, Setup
from agog.checkpoint import Either, expect, reading, restored, within
from agog.checkpoint.run_folder import RunFolder
from agog.engine.units import RewardUnit
from agog.errors import choose
from agog.nets import checked_device
from agog.settings import configure, resolve
from agog.spaces import Layout
from agog.training.config import RunConfig
from agog.training.validation import BEST


class Loaded(NamedTuple):
    config: RunConfig
    state: Mapping[str, Any]  # the whole checkpoint
    agent: Agent
    steps: int  # for which that agent was trained


def load_policy(
    run: str | os.PathLike, *, seed: int = 0, greedy: bool = False, last: bool = False
) -> Policy:
    """Return a run's best policy, for one env. Nothing that the run names is imported.

    Call `policy(obs)` for each action, and `policy.reset()` before each new episode.

    Args:
        run: The run's folder.
        seed: Seeds the policy's own random generator.
        greedy: Take the likeliest action, instead of drawing one.
        last: Give the policy that training ended with, even if an earlier one was better.
    """
    return load_run(run, last).agent.policy(1, np.random.default_rng(seed), greedy)


def load_run(run: str | os.PathLike, last: bool = False) -> Loaded:
    """Read a run's plan and checkpoint, and rebuild its best or its `last` agent on the CPU."""
    folder = RunFolder(run)
    config, state = RunConfig.from_json(folder.read_settings()), folder.load()
    with reading(folder.checkpoint_path):
        expect(best := state["validator"]["best"], Either(None, BEST), "validator", "best")
        chosen = best if best and best["serves"] and best["agent"] and not last else state
        return Loaded(config, state, _rebuilt(config, state, chosen["agent"]), chosen["steps"])


def _rebuilt(config: RunConfig, state: Mapping[str, Any], learned: Mapping[str, Any]) -> Agent:
    kind = resolve("agent", choose("agent", config.agent, AGENTS), AGENTS)
    names = {entry.name for entry in fields(kind.Settings)} & config.overrides.keys()
    agent = kind(
        Setup(
            Layout.from_description(state["curiosity"]["observations"]),
            Layout.from_description(state["curiosity"]["actions"]),
            configure(kind.Settings, {name: config.overrides[name] for name in names}),
            np.random.default_rng(0),
            checked_device("cpu"),
            restored(RewardUnit(), state["unit"]),
            masked=restored(False, state["masked"]),
        )
    )
    with within("agent"):
        return restored(agent, learned)
