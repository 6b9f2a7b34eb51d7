"""Builds the reward that a user names."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

from agog.errors import AgogError
from agog.rewards import REWARDS
from agog.rewards.base import Context, Reward
from agog.rewards.mixture import Mixture
from agog.settings import checked, configure, resolve

Choice = str | type[Reward] | Mapping[Any, float]


def reward_class(reward: Any) -> type[Reward]:
    """Return the class that a name, or `module:Class`, stands for."""
    kind = resolve("reward", reward, REWARDS, Reward) if isinstance(reward, str) else reward
    if not (isinstance(kind, type) and issubclass(kind, Reward)):
        raise AgogError(f"reward must be a name or a subclass of agog.Reward, not {reward!r}")
    if kind.score is Reward.score:
        raise AgogError(f"the reward {kind.__qualname__} has no method score(steps, memory)")
    return kind


def setting_names(reward: Choice) -> list[str]:
    """The settings that this reward, or any part of this sum, takes."""
    parts = reward if isinstance(reward, Mapping) else [reward]
    return [entry.name for part in parts for entry in fields(reward_class(part).Settings)]


def build_reward(
    reward: Choice, context: Context, settings: Mapping[str, Any], normalize: bool
) -> tuple[Reward, dict[str, Any]]:
    """Return the reward, and the settings from which it can be built again."""
    if not isinstance(reward, Mapping):
        own = {name: settings[name] for name in setting_names(reward) if name in settings}
        kind = reward_class(reward)
        chosen: Any = configure(kind.Settings, own)
        return kind(replace(context, settings=chosen)), asdict(chosen)
    if not reward:
        raise AgogError("a sum of rewards needs at least one part")
    shares = [checked(f"the share of {part}", reward[part], float, -1e9) for part in reward]
    built = [build_reward(part, context, settings, normalize) for part in reward]
    given = {name: own[name] for _, own in built for name in own if name in settings}
    return Mixture(context, [part for part, _ in built], shares, normalize), given


def describe(reward: Choice) -> str | dict[str, float]:
    """The choice as plain data."""
    if isinstance(reward, Mapping):
        return {str(describe(part)): float(share) for part, share in reward.items()}
    return reward if isinstance(reward, str) else reward.__qualname__


def is_built_in(description: str | Mapping[str, float]) -> bool:
    return ({description} if isinstance(description, str) else set(description)) <= REWARDS.keys()
