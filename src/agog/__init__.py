"""agog pays a learner for compression progress: the bits its model of the world newly saves."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `agog --help` does not wait for PyTorch.
_HOMES = {
    "AgogError": "errors",
    "Curiosity": "curiosity",
    "CuriosityReward": "integrations.wrappers",
    "History": "history",
    "CuriousSampler": "data.sampler",
    "Observer": "data.observer",
    "Recorder": "recorder",
    "Reward": "rewards.base",
    "Transitions": "transitions",
    "check_reward": "check",
    "load_policy": "agents.loading",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'agog' has no attribute {name!r}")
    return getattr(import_module(f"agog.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
