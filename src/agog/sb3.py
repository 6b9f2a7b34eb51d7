"""Curiosity for Stable-Baselines3: `curious(PPO)("MlpPolicy", env)`."""

import copyreg
from abc import ABCMeta
from functools import cache
from typing import Any

from agog.errors import AgogError, require

require("stable_baselines3", "sb3")


class _Made(ABCMeta):
    """The type of the classes that `curious` makes, which pickle cannot find by name."""


def _reduce(kind: type) -> Any:
    is_users_subclass = kind.__module__ != __name__
    return kind.__qualname__ if is_users_subclass else (curious, (kind.__bases__[1],))


copyreg.pickle(_Made, _reduce)


@cache
def curious(algorithm: type) -> Any:
    """Return a subclass of `algorithm` that learns from the task's reward plus the bonus.

    It takes one more argument, `curiosity`: a dict of `Curiosity`'s options. It may also hold
    `task_reward=False`, for pure exploration, or `engine=`, an engine to use as it is.
    """
    from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
    from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

    from agog.integrations.sb3_off_policy import CuriousOffPolicy
    from agog.integrations.sb3_on_policy import CuriousOnPolicy

    for family, mixin in (
        (OnPolicyAlgorithm, CuriousOnPolicy),
        (OffPolicyAlgorithm, CuriousOffPolicy),
    ):
        if isinstance(algorithm, type) and issubclass(algorithm, family):
            if issubclass(algorithm, mixin):
                return algorithm
            return _Made(
                f"Curious{algorithm.__name__}", (mixin, algorithm), {"__module__": __name__}
            )
    raise AgogError(
        f"curious() takes an on-policy or off-policy class of Stable-Baselines3, not {algorithm!r}"
    )
