"""Scores a trained agent on the reference implementation of its task."""

import os
from contextlib import closing
from typing import Any

import numpy as np

from agog.agents.arena import Arena
from agog.agents.base import Policy
from agog.agents.driver import check_same_spaces, derived_seed
from agog.agents.loading import load_run
from agog.envs.episodes import Episode, Scoreboard
from agog.errors import AgogError
from agog.settings import checked

MAX_ENVS = 16
MAX_EPISODE_STEPS = 200_000


def evaluate(
    run: str | os.PathLike,
    episodes: int = 100,
    seed: int = 0,
    greedy: bool = False,
    success: str | None = None,
) -> dict[str, Any]:
    """Play fresh episodes with a run's last checkpoint. `success` replaces the run's rule."""
    num_envs = min(checked("episodes", episodes, int, low=1), MAX_ENVS)
    env_seed = derived_seed(checked("seed", seed, int), 3)
    plan, state, agent = load_run(run)
    policy = agent.policy(num_envs, np.random.default_rng(seed), greedy)
    board = Scoreboard(num_envs, success or plan.success, plan.task.spec().reward_threshold)
    with closing(plan.task.make_vector(num_envs, env_seed)) as envs:
        layouts = plan.task.layouts(envs)
        check_same_spaces(layouts, state)
        played = play(policy, Arena(envs, layouts, board, env_seed), episodes)
    return {
        "episodes": len(played),
        "success": float(np.mean([episode.success for episode in played])),
        "return": float(np.mean([episode.total for episode in played])),
        "success_rule": board.rule,
    }


def play(policy: Policy, arena: Arena, episodes: int, blind: bool = False) -> list[Episode]:
    """Play this many episodes. A `blind` policy is told that each reward is 0."""
    # Each env owes a fixed share: the first episodes to finish would be the short ones.
    owed = np.bincount(np.arange(episodes) % arena.num_envs, minlength=arena.num_envs)
    ages, played = np.zeros(arena.num_envs, int), []
    while owed.any():
        arena.step(policy.decide(arena.obs, arena.reward * (not blind), arena.restarted))
        arena.recorder.take()
        for episode in arena.ended:
            if owed[episode.env]:
                owed[episode.env] -= 1
                played.append(episode)
        ages = (ages + 1) * ~arena.restarted
        if ages.max() > MAX_EPISODE_STEPS:
            raise AgogError(
                f"an episode did not end within {MAX_EPISODE_STEPS:,} steps. Train with "
                "--env-kwargs '{\"max_episode_steps\": 1000}', or register a time limit"
            )
    return played
