"""Scores a trained agent on the reference implementation of its task."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from agog.checkpoint import reading
from agog.checkpoint.run_folder import RunFolder
from agog.envs.episodes import figures
from agog.errors import AgogError
from agog.settings import checked
from agog.training.building import check_same_spaces, derived_seed
from agog.training.loading import load_run
from agog.training.playing import Player
from agog.training.watchdog import Watchdog

MAX_ENVS = 16
MAX_EPISODE_STEPS = 200_000


def evaluate(
    run: str | os.PathLike,
    episodes: int = 100,
    seed: int = 0,
    greedy: bool = False,
    success: str | None = None,
    last: bool = False,
) -> dict[str, Any]:
    """Play fresh episodes with a run's best policy, or its `last`. `success` replaces its rule."""
    checked("episodes", episodes, int, low=1)
    env_seed = derived_seed(checked("seed", seed, int), 3)
    config, state, agent, steps = load_run(run, last)
    rule = replace(config, success=success or config.success).success_rule()
    if success in (None, config.success):
        with reading(RunFolder(run).checkpoint_path):
            rule.restore(state["rule"])
    num_envs = min(episodes, MAX_ENVS, agent.settings.num_envs)  # a simulator may allow no more
    with Watchdog() as watchdog:
        envs = watchdog.open(partial(config.task.make_vector, num_envs, env_seed))
        check_same_spaces(config.task.layouts(envs), state)
        policy = agent.policy(envs.num_envs, np.random.default_rng(seed), greedy)
        played = Player(policy, envs, rule, MAX_EPISODE_STEPS, env_seed).first(episodes)
    if any(episode.cut for episode in played):
        raise AgogError(
            f"an episode did not end within {MAX_EPISODE_STEPS:,} steps. Train with "
            "--env-kwargs '{\"max_episode_steps\": 1000}', or register a time limit"
        )
    if rule.chosen is not None:
        rule.check()
    return {
        "episodes": len(played),
        **figures(rule.score(played)),
        "success_rule": rule.name,
        "policy_steps": steps,
    }
