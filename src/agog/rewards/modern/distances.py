"""Rewards for the distance from the nearest stored codes."""

from dataclasses import dataclass

import numpy as np

from agog.checkpoint import Array
from agog.encoders.discriminative import Discriminator
from agog.encoders.embedding import Embedding, real
from agog.encoders.fitting import Training
from agog.encoders.quasimetric import Quasimetric
from agog.nets import seeded
from agog.rewards.base import Context
from agog.rewards.modern.parts import Episodic
from agog.rewards.neighbours import ONE_WAY, RATIO, Neighbours
from agog.settings import setting
from agog.steps import Steps


class RE3(Episodic):
    """Random encoders (Seo et al., 2021): r = log(1 + the distance to the k-th nearest code).

    Each env's codes are kept across episodes. Nothing is paid until there are k of them.
    """

    @dataclass(frozen=True)
    class Settings:
        width: int = setting(128, low=1, high=4096)
        k: int = setting(5, low=1, high=1000)
        capacity: int = setting(1000, low=1)

    saved = ("embedding",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        with seeded(self.rng):
            self.embedding = Embedding(
                context.observations, self.settings.width, encoder=context.encoder
            ).to(context.device)

    def new_memory(self, num_envs: int) -> Neighbours:
        return Neighbours(num_envs, self.settings.width, self.settings.capacity)

    def score(self, steps: Steps, memory: Neighbours) -> np.ndarray:
        codes = self.embedding.encode(steps.next_obs).cpu().numpy()
        squared = memory.visit(steps, codes, None, self.settings.k)[..., -1]
        return np.log1p(np.sqrt(np.nan_to_num(squared, posinf=0)))

    def learn(self, steps: Steps, memory: Neighbours) -> dict[str, float]:
        self.embedding.adapt(real(steps).next_obs)
        return {}


@dataclass(frozen=True)
class _Authors(Training):
    """DEIR's settings, which ETD's code inherits."""

    learning_rate: float = 3e-4
    batch: int = setting(512, low=1)
    epochs: int = setting(4, low=1)
    capacity: int = setting(4096, low=1)


class ETD(Episodic):
    """Episodic temporal distance (Jiang et al., 2025): r = the least d(m, s′) in this episode."""

    @dataclass(frozen=True)
    class Settings(_Authors):
        width: int = setting(64, low=2, high=4096)

    saved = ("embedding",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.embedding = Quasimetric(
            context.observations, self.settings, self.rng, context.device, context.encoder
        )

    def new_memory(self, num_envs: int) -> Neighbours:
        return Neighbours(num_envs, self.settings.width, self.settings.capacity, ONE_WAY)

    def score(self, steps: Steps, memory: Neighbours) -> np.ndarray:
        codes, openings = map(self.embedding.encode, (steps.next_obs, steps.obs[steps.first]))
        return np.where(steps.valid, memory.visit(steps, codes, openings)[..., 0], 0)

    def learn(self, steps: Steps, memory: Neighbours) -> dict[str, float]:
        return {"code_loss": self.embedding.learn(steps)}


@dataclass
class Trajectories:
    neighbours: Neighbours
    state: np.ndarray


class DEIR(Episodic):
    """DEIR (Wan et al., 2023): r = the least ‖eᵢ − eₜ₊₁‖² / (‖hᵢ₋₁ − hₜ‖ + 1e-6) in this episode.

    e is an observation's code, and h a trajectory's.
    """

    Settings = _Authors
    saved = ("embedding", "usual_intrinsic", "waiting")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.embedding = Discriminator(
            context.observations,
            context.actions,
            self.settings,
            self.rng,
            context.device,
            context.encoder,
        )
        self.usual_intrinsic = 0.0
        # For each real transition, the trajectory code before it and, last, its pay.
        self.waiting: list[np.ndarray] = []

    def saved_forms(self) -> dict[str, list[Array]]:
        return {"waiting": [Array(float, None, self.settings.width + 1)]}

    def new_memory(self, num_envs: int) -> Trajectories:
        width = self.settings.width
        neighbours = Neighbours(num_envs, 2 * width, self.settings.capacity, RATIO)
        return Trajectories(neighbours, np.zeros((num_envs, width), np.float32))

    def score(self, steps: Steps, memory: Trajectories) -> np.ndarray:
        before, after, states = self.embedding.follow(steps, memory.state)
        openings = np.pad(before[steps.first], ((0, 0), (0, self.settings.width)))
        nearest = memory.neighbours.visit(steps, np.concatenate([after, states[1:]], -1), openings)
        intrinsic = np.where(steps.valid, nearest[..., 0], 0)
        memory.state = states[-1].copy()
        self._scored = np.concatenate(
            [states[:-1] * ~steps.first[..., None], intrinsic[..., None]], -1
        )
        return intrinsic

    def remember(self, steps: Steps) -> None:
        if steps.valid.any():
            self.waiting.append(self._scored[steps.valid])

    def learn(self, steps: Steps, memory: Trajectories) -> dict[str, float]:
        # Loading with another env count drops the engine's waiting steps, but not these.
        rows, self.waiting = np.concatenate(self.waiting)[-steps.valid.sum() :], []
        states, intrinsic = rows[:, :-1], rows[:, -1]
        loss = self.embedding.learn(steps, states, admitted=intrinsic >= self.usual_intrinsic)
        self.usual_intrinsic += (0.1 if self.usual_intrinsic else 1) * (
            float(intrinsic.mean()) - self.usual_intrinsic
        )
        return {"code_loss": loss}
