"""A practical measure (the formula is ours): success, and success in different ways."""

import math
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from agog.checkpoint.run_folder import RunFolder
from agog.envs.episodes import EpisodeTracker
from agog.envs.masks import KEY, ActionMasks
from agog.envs.serial import Infos
from agog.envs.success import SuccessRule
from agog.envs.task import Task
from agog.errors import AgogError
from agog.iq.scores import Scores, by_name
from agog.iq.watch import watched
from agog.settings import checked, resolve
from agog.spaces import Layout
from agog.transitions import map_leaves

WEIGHTINGS = ("declared", "compressed", "entropy")
MAX_STEPS = 100_000  # in an episode
ACTION_BINS = 10  # real actions are equal if they lie in the same tenth of their range
PROBE_STEPS = 1000
RANDOM = "random"


class Episode(NamedTuple):
    actions: list[tuple[int, ...]]
    success: bool


class Trial(NamedTuple):
    """One task, played `repeats` times from each seed."""

    task: Task
    success: str | None
    seeds: list[int]
    repeats: int


@dataclass
class DomainScores(Scores):
    """`values` are by situation. `episodes` holds each agent's, by task and then by situation."""

    weights: dict[str, float] = field(default_factory=dict)
    episodes: dict[str, list[list[list[Episode]]]] = field(default_factory=dict)


def domain_test(
    agents: Any,
    envs: Sequence[str] = (),
    situations: int = 10,
    repeats: int = 10,
    weights: str = "declared",
    complexities: Sequence[float] = (),
    success: str | None = None,
    seed: int = 0,
    timeout: float = 10.0,
) -> DomainScores:
    """Score agents, from 0 to 1, and a random agent beside them.

    In each situation, V is the rate of success and D is how much the successful episodes differ.
    The score is V(1 + D)/2, averaged over tasks with weights 2^-complexity.

    Args:
        agents: Run folders, `module:Name` names, or policies. A policy is a function of the
            observation, or a class of such objects; its `reset()` is called if it has one.
        envs: The tasks. By default, those that the runs were trained on.
        situations: Seeds of each environment.
        repeats: Episodes from each seed.
        weights: Where a task's complexity comes from: "declared", "compressed" or "entropy".
        complexities: The declared complexity of each task, by default 0.
        success: "info:KEY", "terminated", or a return to reach. By default, each task's own rule.
        seed: Seeds the situations, the runs' policies and the random agent.
        timeout: The seconds that a policy named `module:Name` may take for one step.
    """
    checked("situations", situations, int, low=2)
    checked("repeats", repeats, int, low=2)
    seeds = np.random.default_rng(checked("seed", seed, int)).integers(2**31, size=situations)
    policies, tasks = _policies(by_name(agents), seed)
    if envs:
        tasks = [(Task(env), None) for env in envs]
    if not tasks:
        raise AgogError("name the environments to play, with --env")
    trials = [Trial(task, success or rule, seeds.tolist(), repeats) for task, rule in tasks]
    for trial in trials:
        SuccessRule(trial.success)
        trial.task.make().close()
    shares = task_weights([trial.task for trial in trials], weights, complexities, seed)

    def place(job: int, run: int, step: int) -> str:
        return f"{trials[job].task.env}, episode {run + 1:,}, at step {step:,}"

    labels = [f"{number}. {trial.task.env}" for number, trial in enumerate(trials, 1)]
    scores = DomainScores(values := {}, weights=dict(zip(labels, shares.tolist(), strict=True)))
    for name, policy in policies.items():
        played = scores.episodes[name] = watched(name, policy, _play, trials, place, timeout)
        rate, variety = np.array([[[*success_and_variety(e)] for e in task] for task in played]).T
        values[name] = rate * (1 + variety) / 2 @ shares
        mean_rate = float((rate @ shares).mean())
        # Weighted by success, so that the three figures still satisfy the formula.
        mean_variety = float((rate * variety @ shares).mean()) / (mean_rate or 1)
        scores.details[name] = {"success": mean_rate, "variety": mean_variety}
    return scores


def success_and_variety(episodes: Sequence[Episode]) -> tuple[float, float]:
    """V, and D: over pairs of successes, the share of positions at which the actions differ."""
    won, names = [each.actions for each in episodes if each.success], dict[Any, int]()
    lengths = np.array([len(actions) for actions in won])
    table = np.full((len(won), max(lengths, default=0)), -1)
    for row, actions in zip(table, won, strict=True):
        row[: len(actions)] = [names.setdefault(action, len(names)) for action in actions]
    differing = sum(
        ((table[:at] != table[at]).sum(1) / np.maximum(lengths[:at], lengths[at])).sum()
        for at in range(len(won))
    )
    return len(won) / len(episodes), float(differing / max(1, math.comb(len(won), 2)))


def task_weights(
    tasks: Sequence[Task], kind: str, declared: Sequence[float], seed: int
) -> np.ndarray:
    """Normalised weights 2^-c. A measured c comes from what a random agent sees in the task."""
    checked("weights", kind, str, choices=WEIGHTINGS)
    if declared and (kind != "declared" or len(declared) != len(tasks)):
        raise AgogError(f"declare one complexity for each of {len(tasks)} tasks, or measure them")
    found = [checked("complexity", each, float) for each in declared] or [0.0] * len(tasks)
    for index, task in enumerate(tasks if kind != "declared" else ()):
        seen = _random_sights(task, seed)
        if kind == "compressed":
            found[index] = math.log2(len(zlib.compress(b"".join(seen), 9)))
        else:
            chances = np.array([*Counter(seen).values()]) / len(seen)
            disorder = -chances @ np.log(chances) / math.log(len(seen))
            found[index] = 4 * disorder * (1 - disorder)
    weights = np.exp2(min(found) - np.array(found))
    return weights / weights.sum()


def _policies(agents: dict[str, Any], seed: int) -> tuple[dict[str, Any], list[Any]]:
    """The policies, with None for the random one, and the runs' tasks and rules of success."""
    policies, tasks = {}, []
    for name, agent in agents.items():
        if agent == RANDOM:
            continue
        policies[name] = agent
        if callable(agent):
            continue
        if ":" in str(agent) and not RunFolder(agent).path.is_dir():
            resolve("agent", agent, {})
            continue
        from agog.training.loading import load_run

        config = (loaded := load_run(agent, imports=True)).config
        policies[name] = loaded.agent.policy(1, np.random.default_rng(seed))
        if (config.task, config.success) not in tasks:
            tasks.append((config.task, config.success))
    return {**policies, RANDOM: None}, tasks


def _play(policy: Any, trial: Trial, pulse: Any) -> list[list[Episode]]:
    policy = policy() if isinstance(policy, type) else policy
    rule = SuccessRule(trial.success, trial.task.threshold)
    tracker = EpisodeTracker(rule, 1)
    with closing(trial.task.make()) as env:
        env.action_space.seed(trial.seeds[0])
        layout, plays = Layout.of_actions(env.action_space), []
        for pulse[1], seed in enumerate(np.repeat(trial.seeds, trial.repeats).tolist()):
            plays.append(_actions(policy, env, layout, seed, tracker, pulse))
    rule.check()
    wins: Any = rule.wins(tracker.settled)
    episodes = [Episode(*each) for each in zip(plays, wins.tolist(), strict=True)]
    return [episodes[at : at + trial.repeats] for at in range(0, len(episodes), trial.repeats)]


def _actions(
    policy: Any, env: gym.Env, layout: Layout, seed: int, tracker: EpisodeTracker, pulse: Any
) -> list[tuple[int, ...]]:
    low, high = layout.bounds
    widths = np.where(np.isfinite(high - low) & (high > low), high - low, 2.0) / ACTION_BINS
    sees_reward = getattr(policy, "needs_reward", False)
    getattr(policy, "reset", bool)()
    (obs, info), reward, actions = env.reset(seed=seed), 0.0, []
    masks = ActionMasks(layout, getattr(policy, "needs_mask", True))  # a run plays as it trained
    for pulse[2] in range(1, MAX_STEPS + 1):
        if policy is None:
            action = _random_action(env, masks, info)
        elif getattr(policy, "needs_mask", False):
            action = policy(obs, reward, policy.mask_in(info))
        else:
            action = policy(obs, reward) if sees_reward else policy(obs)
        parts = layout.split(action, (), "the action")
        if ((parts.reals < low - 1e-6) | (parts.reals > high + 1e-6)).any():
            raise AgogError(f"the action {action} is outside {env.action_space}")
        if (mask := masks.one(info.get(KEY))) is not None:
            parts = masks.legal(parts[None], mask)[0]
            action = map_leaves(lambda values: values[0], layout.join(parts[None]))
        actions.append((*parts.categories.tolist(), *(parts.reals // widths).tolist()))
        obs, paid, terminated, truncated, info = env.step(action)
        reward = float(paid)
        ends = np.array([[terminated], [truncated]], bool)
        tracker.add(np.array([reward]), ends[0], ends[1], np.ones(1, bool), Infos([info]))
        if ends.any():
            return actions
    raise AgogError(f"the episode did not end within {MAX_STEPS:,} steps: register a time limit")


def _random_action(env: gym.Env, masks: ActionMasks, info: dict[str, Any]) -> Any:
    action, layout = env.action_space.sample(), masks.actions
    if (mask := masks.one(info.get(KEY))) is None:
        return action
    legal = masks.legal(layout.split(action, ())[None], mask, env.action_space.np_random)
    return map_leaves(lambda values: values[0], layout.join(legal))


def _random_sights(task: Task, seed: int) -> list[bytes]:
    """A random agent's observations, with reals rounded to two places."""
    with closing(task.make()) as env:
        layout, seen = Layout.of_observations(env.observation_space, task.keys), []
        env.action_space.seed(seed)
        masks, info = ActionMasks(Layout.of_actions(env.action_space)), env.reset(seed=seed)[1]
        for _ in range(PROBE_STEPS):
            obs, _, terminated, truncated, info = env.step(_random_action(env, masks, info))
            parts = layout.split(obs, ()).pooled()
            seen.append(
                np.append(parts.categories, 100 * parts.reals).round().astype("i4").tobytes()
            )
            if terminated or truncated:
                info = env.reset()[1]
    return seen
