"""Any reward, on a factorial code of the observations in place of the observations."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agog.encoders.factorial import FactorialCode
from agog.engine.hashing import StateHasher
from agog.rewards import REWARDS
from agog.rewards.base import Context
from agog.rewards.building import build_reward
from agog.rewards.classic.forms import Relay
from agog.settings import setting
from agog.spaces.components import Components, Shape
from agog.steps import Steps


@dataclass(frozen=True)
class Settings:
    inner: str = setting("information-gain", choices=tuple(sorted(REWARDS.keys() - {"factorial"})))
    units: int = setting(8, low=2, high=256)


class Factorial(Relay):
    """The `inner` reward, with its default settings, sees each observation as `units` bits."""

    Settings = Settings
    saved = ("code", "hasher")

    def __init__(self, context: Context) -> None:
        units, shape = context.settings.units, Shape((2,) * context.settings.units)
        self.code = FactorialCode(
            context.observations, units, context.rng, context.device, context.encoder
        )
        self.hasher = StateHasher(shape, context.actions)
        within = replace(context, observations=shape, hasher=self.hasher, encoder=None)
        super().__init__(context, build_reward(context.settings.inner, within, {}, False)[0])

    def seen(self, steps: Steps) -> Steps:
        return steps.through(self._bits)

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        return super().learn(steps, memory) | {"unpredictability": self.code.learn(steps)}

    def _bits(self, batch: Components) -> Components:
        return Components((self.code.encode(batch) > 0.5).astype(np.int32), batch.reals[..., :0])
