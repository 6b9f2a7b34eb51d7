"""The default reward (ours): a new observation pays as far as remembering it saves bits later."""

from dataclasses import dataclass

import numpy as np

from agog.encoders import temporal
from agog.rewards.base import Context, Reward
from agog.rewards.wonder.change_counts import ChangeCounts
from agog.rewards.wonder.episode_memory import EpisodeMemory
from agog.rewards.wonder.lifelong_counts import LifelongCounts
from agog.rewards.wonder.retries import RetryStats, retries_in
from agog.rewards.wonder.revisits import RevisitClassifier
from agog.spaces.components import Components
from agog.steps import Steps

KNOWN = 100  # sights, over which an observation's pay dies away
RECODED = 3  # remembered observations for each step, at most
UNSEEN_BITS = 16  # logged for an outcome that the slow model never saw


@dataclass(frozen=True)
class Settings:
    """Each part can be switched off, to see what it is worth."""

    judge: bool = True  # the default of the engine's `noise_filter`
    recurrence: bool = True
    episodic: float = 1.0
    rarity: float = 8.0
    saving: bool = True
    progress: float = 0.5


class Wonder(Reward):
    """Pays for what neither this episode's memory nor the slow model holds, noise aside."""

    Settings = Settings
    saved = (
        *("embedding", "counts", "changes", "recurrence", "repeats"),
        *("usual_distance", "usual_miss"),
    )
    least_scale = 0.05
    sees_noise = True  # a memory of whole observations still serves when the mask changes

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.shape, self.hasher = context.observations.pooled(), context.hasher
        self.wants_noise_filter = self.settings.judge
        # Only a user's encoder looks at pictures whole. Everything else sees them pooled.
        self.context, self.encoded = (
            context,
            context.observations if context.encoder else self.shape,
        )
        self.embedding = temporal.TemporalEmbedding(
            self.encoded, context.rng, context.device, context.encoder
        )
        self.counts = LifelongCounts()
        self.changes = ChangeCounts(self.shape, context.actions, self.hasher)
        self.recurrence = RevisitClassifier(self.shape, self.hasher, context.rng, context.device)
        self.repeats = RetryStats()
        self.usual_distance, self.usual_miss = 1.0, 1.0

    def new_memory(self, num_envs: int) -> EpisodeMemory:
        return EpisodeMemory(self.encoded, temporal.WIDTH, num_envs)

    def score(self, steps: Steps, memory: EpisodeMemory) -> np.ndarray:
        whole, steps = steps, steps.pooled()
        distances = memory.novelty(whole if self.context.encoder else steps, self._encode)
        novelty = self.settings.episodic * distances / self.usual_distance
        # Where whole observations recur, their counts tell more than their parts' do.
        novelty += self.settings.rarity * self.usual_miss * self.changes.rarity(steps)
        seen, probability = self._look_up(steps)
        saving = self._saving(seen, probability) if self.settings.saving else 1
        return self._trusted(
            novelty * saving + self._progress(seen) / (1 + steps.visits), steps, seen
        )

    def score_replayed(self, steps: Steps) -> np.ndarray:
        steps = steps.pooled()
        seen, _ = self._look_up(steps)
        return self._trusted(self._progress(seen), steps, seen)

    def bits(self, steps: Steps) -> np.ndarray:
        return _bits(self._look_up(steps.pooled())[1])

    def learn(self, steps: Steps, memory: EpisodeMemory) -> dict[str, float]:
        whole, steps = steps, steps.pooled()
        # A changed code makes all of the memory stale. So the more that holds, the rarer a change.
        affordable = RECODED * steps.valid.size
        if memory.size <= affordable or self.rng.random() < affordable / memory.size:
            shown = whole.through(self.context.blanked) if self.context.encoder else steps
            self.embedding.learn(shown, self.hasher.kept)
            memory.refresh(self._encode)
            self.usual_distance = memory.spacing() or self.usual_distance
        hashes = self.hasher.transition_keys(steps)
        seen, probability = self.counts.look_up(hashes)
        if self.settings.recurrence:
            self.recurrence.learn(steps, hashes[0], seen == 0)
        retries = retries_in(steps, hashes)
        self.repeats.learn(retries, probability)
        self.counts.learn(hashes, steps.valid)
        self.changes.learn(steps, retries)
        first_sights = steps.valid & (steps.visits == 0)
        if first_sights.any():
            self.usual_miss = float(1 - probability[first_sights].mean())
        return {"bits": float(_bits(probability[steps.valid]).mean()), "miss": self.usual_miss}

    def _saving(self, seen: np.ndarray, probability: np.ndarray) -> np.ndarray:
        """The slow model's miss. At a known observation it counts only if memory does better."""
        wasted = (1 - self.repeats.worth) * (1 - np.exp(-seen / KNOWN))
        return (1 - wasted) * (1 - probability + self.usual_miss) / 2

    def _progress(self, seen: np.ndarray) -> np.ndarray:
        """How far one more sight sharpens the counts. It lasts until a policy can learn the way."""
        return self.settings.progress * np.exp(-seen / KNOWN) / np.sqrt(1 + seen)

    def _look_up(self, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        return self.counts.look_up(self.hasher.transition_keys(steps))

    def _trusted(self, intrinsic: np.ndarray, steps: Steps, seen: np.ndarray) -> np.ndarray:
        if self.recurrence.doubtful and (unseen := seen == 0).any():
            intrinsic[unseen] *= self.recurrence.trust(steps.next_obs[unseen])
        return intrinsic

    def _encode(self, batch: Components) -> np.ndarray:
        batch = self.context.blanked(batch) if self.context.encoder else batch
        return self.embedding.encode(batch, self.hasher.kept)


def _bits(probability: np.ndarray) -> np.ndarray:
    return -np.log2(np.maximum(probability, 2**-UNSEEN_BITS))
