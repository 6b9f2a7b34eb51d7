"""Reads a task's threshold and time limit from an environment that is already made."""

from contextlib import closing
from typing import Any, NamedTuple

from gymnasium.vector import VectorEnv
from gymnasium.wrappers import TimeLimit

from agog.envs.pettingzoo import has_agents
from agog.recorder import is_envpool


class Facts(NamedTuple):
    threshold: float | None
    time_limit: int | None
    fixed_envs: int | None = None
    has_agents: bool = False


def facts_of(env: Any) -> Facts:
    """Read an env's spec and TimeLimit wrappers, or those of a vector environment's first env."""
    if has_agents(env):
        return Facts(None, None, has_agents=True)
    inner = env.unwrapped
    if is_envpool(inner):
        return facts_of_pool(inner.spec)._replace(fixed_envs=env.num_envs)
    if isinstance(env, VectorEnv):
        if hasattr(inner, "envs"):
            return facts_of(inner.envs[0])._replace(fixed_envs=env.num_envs)
        if hasattr(inner, "env_fns"):  # its envs are in other processes
            with closing(inner.env_fns[0]()) as one:
                return facts_of(one)._replace(fixed_envs=env.num_envs)
        spec = inner.spec
        limit = getattr(inner, "max_episode_steps", None) or (spec and spec.max_episode_steps)
        return Facts(spec and spec.reward_threshold, limit, env.num_envs)
    limits = []
    while env is not inner:
        limits += [env._max_episode_steps] if isinstance(env, TimeLimit) else []
        env = env.env
    return Facts(inner.spec and inner.spec.reward_threshold, min(limits, default=None))


def facts_of_pool(spec: Any) -> Facts:
    """Read envpool's spec. Some families write 0, or the largest number, for none."""
    limit = spec.config.max_episode_steps
    return Facts(spec.reward_threshold or None, limit if 0 < limit < 2**31 - 1 else None)
