"""Scores a policy on the reference implementation of a task."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from agog.checkpoint import reading
from agog.envs.episodes import figures
from agog.envs.success import SuccessRule
from agog.envs.task import Task
from agog.errors import AgogError
from agog.nets import seeded
from agog.settings import checked
from agog.training.api import TrainedRun
from agog.training.building import check_same_spaces, derived_seed, one_thread
from agog.training.config import task_again
from agog.training.episode_stats import NEEDS_TIME_LIMIT
from agog.training.function_policy import function_player
from agog.training.loading import Loaded, load_run
from agog.training.options import read_env_kwargs, read_keys
from agog.training.playing import Player
from agog.training.watchdog import Watchdog

MAX_ENVS = 16
MAX_EPISODE_STEPS = 200_000


def evaluate(
    policy: Any,
    env: Any = None,
    episodes: int = 100,
    *,
    seed: int = 0,
    greedy: bool = False,
    success: str | float | None = None,
    last: bool = False,
    env_kwargs: Mapping[str, Any] | None = None,
    keys: Sequence[str] | None = None,
    network: str | type | None = None,
    agent: str | type | None = None,
) -> dict[str, Any]:
    """Play fresh episodes, and return the JSON of `agog eval`.

    Args:
        policy: A run, its folder or its policy; or any function from one observation to an action,
            whose `reset()` is called before each episode if it has one.
        env: In any form that `train` takes. By default the run's own.
        greedy: Take the likeliest action. A policy that was loaded as greedy stays so.
        success: Replaces the run's rule of success.
        last: Play the policy that training ended with, not the best.
        env_kwargs: By default the run's, unless `env` is another environment.
        keys: The parts of the observation to use. By default the run's.
        network: The class that the run was trained with, if it was given as an object.
        agent: Likewise.
    """
    checked("episodes", episodes, int, low=1)
    rng, env_seed = np.random.default_rng(checked("seed", seed, int)), derived_seed(seed, 3)
    chosen = None if success is None else str(success)
    loaded = prepared(policy, env, last, env_kwargs, keys, network=network, agent=agent)
    if loaded is None:
        task = Task.of(env, read_env_kwargs(env_kwargs or {}), keys=keys and read_keys(keys))
        rule, num_envs, workers = SuccessRule(chosen, task.threshold), 1, 0
    else:
        task, rule = loaded.config.task, _rule(loaded, chosen)
        # A simulator may allow no more copies than the run had, in all or in one process.
        num_envs = min(episodes, MAX_ENVS, loaded.agent.settings.num_envs)
        in_processes = loaded.config.backend == "gymnasium" and task.suits_workers
        workers = min(loaded.config.workers, num_envs) if in_processes else 0
    with one_thread(), seeded(np.random.default_rng(env_seed)), Watchdog() as watchdog:
        envs = watchdog.open(partial(task.make_vector, num_envs, env_seed, workers=workers))
        layouts, game = task.layouts(envs), (envs, rule, MAX_EPISODE_STEPS, env_seed)
        if loaded is None:
            player = function_player(policy, layouts, *game)
        else:
            trained = loaded.agent
            check_same_spaces(layouts, (trained.setup.observations, trained.setup.actions))
            actor = trained.policy(envs.num_envs, rng, greedy or getattr(policy, "greedy", False))
            player = Player(actor, *game, action_masks=loaded.config.action_masks)
        played = player.first(episodes)
    if any(episode.cut for episode in played):
        raise AgogError(
            f"an episode did not end within {MAX_EPISODE_STEPS:,} steps. {NEEDS_TIME_LIMIT}"
        )
    if loaded is not None and loaded.transferred and not rule.settled and not loaded.config.success:
        _recall(rule, loaded)  # too few episodes to show whether the reward is sparse
        rule.flag = ""
    if rule.chosen is not None:
        rule.check()
    return {
        "episodes": len(played),
        **figures(rule.score(played)),
        "success_rule": rule.name,
        "policy_steps": loaded and loaded.steps,
    }


def prepared(
    policy: Any,
    env: Any = None,
    last: bool = False,
    env_kwargs: Any = None,
    keys: Any = None,
    **parts: Any,
) -> Loaded | None:
    """The run behind `policy`, with the task to play in its plan. None for a plain function."""
    loaded = policy if isinstance(policy, Loaded) else getattr(policy, "origin", None)
    if isinstance(policy, TrainedRun):
        loaded = policy.load(last)
    elif isinstance(policy, str | os.PathLike):
        loaded = load_run(policy, last, parts, imports=True)
    elif last:
        raise AgogError("last chooses between a run's policies: give the run, not one of them")
    if not isinstance(loaded, Loaded):
        if not callable(policy):
            raise AgogError(f"evaluate takes a run, its folder or a policy, not {policy!r:.60}")
        if env is None:
            raise AgogError("this policy does not come from a run: give the env to play in")
        return None
    kwargs = None if env_kwargs is None else read_env_kwargs(env_kwargs)
    task = task_again(own := loaded.config.task, env, kwargs)
    if (
        task.bare_name != own.bare_name
        or task.describe()["env_kwargs"] != own.describe()["env_kwargs"]
    ):
        loaded = loaded._replace(transferred=True)
    task = task if keys is None else replace(task, keys=read_keys(keys))
    return loaded._replace(config=replace(loaded.config, task=task))


def _rule(loaded: Loaded, chosen: str | None) -> SuccessRule:
    config = loaded.config
    rule = replace(config, success=chosen or config.success).success_rule()
    if chosen in (None, config.success) and not loaded.transferred:
        _recall(rule, loaded)
    return rule


def _recall(rule: SuccessRule, loaded: Loaded) -> None:
    with reading(loaded.path):
        rule.restore(loaded.state["rule"])
