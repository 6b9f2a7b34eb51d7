"""Curiosity for Stable-Baselines3's on-policy algorithms."""

from collections.abc import Callable
from typing import Any

from agog.integrations.sb3_model import CuriousModel
from agog.integrations.sb3_tap import hooked


class CuriousOnPolicy(CuriousModel):
    """Scores each rollout in one call, and adds the bonus just before advantages are computed."""

    def collect_rollouts(
        self, env: Any, callback: Any, rollout_buffer: Any, *args: Any, **kwargs: Any
    ) -> bool:
        tap = self._connect()

        def add_bonus(compute: Callable[..., None], *args: Any, **kwargs: Any) -> None:
            if (steps := tap.take()) is not None:
                rollout_buffer.rewards[-len(steps.reward) :] += self._observe(steps)
            compute(*args, **kwargs)

        with hooked(rollout_buffer, compute_returns_and_advantage=add_bonus):
            finished = super().collect_rollouts(tap, callback, rollout_buffer, *args, **kwargs)  # type: ignore[misc]
        if (steps := tap.take()) is not None:  # a callback stopped the rollout
            self._observe(steps)
        return finished

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        self._connect().take()  # an exception may have left steps that belong to no rollout
        return super()._setup_learn(*args, **kwargs)
