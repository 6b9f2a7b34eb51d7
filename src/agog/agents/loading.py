"""Reads a trained agent out of a run's folder."""

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from agog.agents import AGENTS
from agog.agents.base import Agent, Policy, Setup
from agog.agents.plan import Plan
from agog.checkpoint import reading, restored, within
from agog.errors import choose
from agog.nets import checked_device
from agog.runs import RunFolder
from agog.settings import configure, resolve
from agog.spaces import Layout


class Loaded(NamedTuple):
    plan: Plan
    state: Mapping[str, Any]  # the whole checkpoint
    agent: Agent


def load_policy(run: str | os.PathLike, *, seed: int = 0, greedy: bool = False) -> Policy:
    """Return a run's trained agent, for one env. Nothing that the run names is imported.

    Call `policy(obs)` for each action, and `policy.reset()` before each new episode.

    Args:
        run: The run's folder.
        seed: Seeds the policy's own random generator.
        greedy: Take the likeliest action, instead of drawing one.
    """
    return load_run(run).agent.policy(1, np.random.default_rng(seed), greedy)


def load_run(run: str | os.PathLike) -> Loaded:
    """Read a run's plan and last checkpoint, and rebuild its agent on the CPU."""
    folder = RunFolder(run)
    plan, state = Plan.from_json(folder.read_settings()), folder.load()
    with reading(folder.checkpoint_path):
        return Loaded(plan, state, _rebuilt(plan, state))


def _rebuilt(plan: Plan, state: Mapping[str, Any]) -> Agent:
    kind = resolve("agent", choose("agent", plan.agent, AGENTS), AGENTS)
    names = {entry.name for entry in fields(kind.Settings)} & plan.overrides.keys()
    agent = kind(
        Setup(
            Layout.from_description(state["curiosity"]["observations"]),
            Layout.from_description(state["curiosity"]["actions"]),
            configure(kind.Settings, {name: plan.overrides[name] for name in names}),
            np.random.default_rng(0),
            checked_device("cpu"),
        )
    )
    with within("agent"):
        return restored(agent, state["agent"])
