"""agog pays a learner for compression progress: the bits its model of the world newly saves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agog.util.code_cache import settle_code_cache

if TYPE_CHECKING:  # for editors and type checkers, which cannot follow `_HOMES`
    from agog.agents.base import Agent as Agent
    from agog.agents.policy import Policy as Policy
    from agog.engine.check import check_reward as check_reward
    from agog.engine.curiosity import Curiosity as Curiosity
    from agog.errors import AgogError as AgogError
    from agog.exporting.writing import export as export
    from agog.history import History as History
    from agog.integrations.wrappers import CuriosityReward as CuriosityReward
    from agog.recorder import Recorder as Recorder
    from agog.rewards.base import Reward as Reward
    from agog.selection.observer import Observer as Observer
    from agog.selection.sampler import CuriousSampler as CuriousSampler
    from agog.training.api import TrainedRun as TrainedRun
    from agog.training.api import train as train
    from agog.training.evaluation import evaluate as evaluate
    from agog.training.loading import load_policy as load_policy
    from agog.transitions import Transitions as Transitions

# Imported on first use, so that `agog --help` does not wait for PyTorch.
_HOMES = {
    "train": "training.api",
    "evaluate": "training.evaluation",
    "TrainedRun": "training.api",
    "Agent": "agents.base",
    "Policy": "agents.policy",
    "AgogError": "errors",
    "Curiosity": "engine.curiosity",
    "CuriosityReward": "integrations.wrappers",
    "History": "history",
    "CuriousSampler": "selection.sampler",
    "Observer": "selection.observer",
    "Recorder": "recorder",
    "Reward": "rewards.base",
    "Transitions": "transitions",
    "check_reward": "engine.check",
    "export": "exporting.writing",
    "load_policy": "training.loading",
}

__all__ = list(_HOMES)

settle_code_cache()


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'agog' has no attribute {name!r}")
    return getattr(import_module(f"agog.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
