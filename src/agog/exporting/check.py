"""Plays an exported policy beside the live one, on random observations."""

from copy import copy
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from agog.envs import masks
from agog.exporting.formats import Arrays, Runner
from agog.exporting.graph import Graph, exponential
from agog.spaces import Part

EPISODES, STEPS = 4, 12


def disagreement(graph: Graph, run: Runner, seed: int) -> str | None:
    """Say where `run` first acts otherwise than the graph's policy, if anywhere."""
    rng, names = np.random.default_rng(seed), graph.names
    steps = [_drawn(graph, rng) for _ in range(STEPS)]
    episodes = [_played(graph, steps, row) for row in range(EPISODES)]
    run({name: values[:1] for name, values in steps[0].items()})  # tracing sets this size apart
    carried: Arrays = {}
    for time, given in enumerate(steps):
        found = run(given | carried)
        if "policy_state" in names:
            carried = {names["policy_state"]: found[names["next_policy_state"]]}
        for at, port in enumerate(graph.outputs[: len(graph.actor.actions.parts)]):
            live, ours = np.stack([each[time][at] for each in episodes]), found[port.name]
            slack = 1e-3 * np.abs(live).max() + 1e-6 if live.dtype.kind == "f" else 0
            if ours.shape != live.shape or not np.allclose(ours, live, rtol=0, atol=slack):
                return f"{port.name} at step {time} is {ours.tolist()}, not {live.tolist()}"
    return None


def _drawn(graph: Graph, rng: np.random.Generator) -> Arrays:
    """One step's inputs, with the state of a new episode."""
    actor, given = graph.actor, Arrays()
    for port in graph.inputs:
        draw = np.zeros if port.name == graph.names.get("policy_state") else rng.standard_normal
        given[port.name] = draw((EPISODES, *port.shape))
    for port, part in zip(graph.inputs, actor.observations.parts, strict=False):
        given[port.name] = _values(part, rng)
    if name := graph.names.get(masks.KEY):
        offsets = actor.actions.shape.offsets
        allowed = rng.random((EPISODES, offsets[-1])) < 0.5
        one_each = rng.integers(offsets[:-1], offsets[1:], (EPISODES, len(offsets) - 1))
        np.put_along_axis(allowed, one_each, True, 1)
        given[name] = allowed.reshape(given[name].shape)
    return {port.name: given[port.name].astype(port.dtype) for port in graph.inputs}


def _values(part: Part, rng: np.random.Generator) -> np.ndarray:
    size = EPISODES, int(np.prod(part.shape))
    if part.kind == "categories":
        values: Any = rng.integers(part.low, part.high, size, endpoint=True)
    else:
        narrow = part.high / 2 - part.low / 2 < 1e4
        low = np.where(narrow, part.low, np.clip(-3, part.low, part.high))
        values = rng.uniform(low, np.where(narrow, part.high, np.minimum(low + 6, part.high)), size)
    return values.reshape(EPISODES, *part.shape)


def _played(graph: Graph, steps: list[Arrays], row: int) -> list[list[np.ndarray]]:
    """The live policy's actions in one episode."""
    policy, actions = copy(graph.actor), []
    policy.reset()
    count, layout = policy.exists.size, policy.observations
    for given in steps:
        obs = layout.nest([given[port.name][row] for port in graph.inputs[: len(layout.parts)]])
        roles = {role: given[name][row] for role, name in graph.names.items() if name in given}
        if (noise := roles.get("noise")) is not None:  # both are to draw the same numbers
            draws: Any = SimpleNamespace(
                standard_exponential=exponential(torch.tensor(noise[:count])).numpy().reshape,
                standard_normal=noise[count:].reshape,
            )
            policy.rng = draws
        action = policy(obs, roles.get("last_reward"), roles.get(masks.KEY))
        actions.append(policy.actions.arrays(action, (), "action"))
    return actions
