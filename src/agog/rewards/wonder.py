"""The default reward (ours): a new observation pays as far as remembering it saves bits later."""

import numpy as np

from agog.components import Components
from agog.encoders import temporal
from agog.rewards.base import Context, Reward
from agog.rewards.episode_memory import EpisodeMemory
from agog.rewards.noise_judge import NoiseJudge
from agog.steps import Steps


class Wonder(Reward):
    """Leaves out the noise, and pays for the distance from what this episode has seen."""

    saved = ("judge", "code")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.shape = context.observations.pooled()
        self.judge = NoiseJudge(self.shape, context.actions, context.rng)
        self.code = temporal.TemporalCode(self.shape, context.rng, context.device)

    @property
    def kept(self) -> np.ndarray:  # type: ignore[override]
        return self.judge.kept

    def new_memory(self, num_envs: int) -> EpisodeMemory:
        return EpisodeMemory(self.shape, temporal.WIDTH, num_envs)

    def score(self, steps: Steps, memory: EpisodeMemory) -> np.ndarray:
        distance = memory.visit(steps.pooled(), self._encode)
        return distance

    def score_replayed(self, steps: Steps) -> np.ndarray:
        return np.zeros(steps.valid.shape)

    def learn(self, steps: Steps, memory: EpisodeMemory) -> dict[str, float]:
        steps = steps.pooled()
        self.judge.learn(steps)
        loss = self.code.learn(steps, self.kept)
        memory.refresh(self._encode)
        return {"code_loss": loss, "noise_components": float((~self.kept).sum())}

    def _encode(self, batch: Components) -> np.ndarray:
        return self.code.encode(batch, self.kept)
