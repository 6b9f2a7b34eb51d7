"""World Models (Ha and Schmidhuber, 2018): vision, memory, and a small evolved controller."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agog.agents.actions import ActionDecoder
from agog.agents.base import Agent, Policy, Setup, check_dense
from agog.agents.collector import Collector
from agog.agents.evolution.strategy import ROLLOUT, Strategy, Trials
from agog.agents.model_based.dream import Dreamer, Vision
from agog.agents.model_based.experience import Experience, tapped
from agog.agents.ppo import agent as ppo
from agog.checkpoint import confirm, expect
from agog.models.mixture_density import Memory
from agog.models.recurrent import SEQUENCE, SEQUENCES_AT_ONCE
from agog.settings import setting
from agog.spaces.components import Components
from agog.steps import Steps

GATHERING, SEEING, REMEMBERING, EVOLVING = range(4)
MAX_BYTES = 2**28  # frames are kept whole until the vision has learned
FRAMES_AT_ONCE = 32
DREAMS = 8  # for each candidate
DREAM_GENERATIONS = 5  # between looks at the real world
MAX_DREAM_STEPS = 200


@dataclass(frozen=True)
class Settings:
    num_envs: int = setting(16, low=1)
    gather: int = setting(16384, low=1)  # steps, before anything is modelled
    vision_updates: int = setting(400, low=1)
    memory_updates: int = setting(600, low=1)
    channels: int = setting(8, low=1)
    latent: int = setting(8, low=1)
    width: int = setting(32, low=1)
    population: int = setting(32, low=4)
    spread: float = setting(0.3, low=1e-9)
    memory: bool = True  # the controller sees h beside z
    dream: bool = False
    temperature: float = setting(1.15, low=1e-3)


def genes(code: int, hidden: int, outputs: int) -> int:
    """The size of a controller."""
    return (code + hidden + 1) * outputs


class Linear(Policy):
    """a = W[z, h] + b for each env. Without `candidates`, each W is the strategy's mean."""

    def __init__(self, agent: "WorldModel", num_envs: int, rng: np.random.Generator) -> None:
        super().__init__(agent.setup, num_envs, rng, greedy=True)
        self.agent, self.candidates = agent, np.full(num_envs, -1)
        self.memory = agent.dreamer.network.first_memory(num_envs)

    @torch.no_grad()
    def decide(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Components:
        dreamer = self.agent.dreamer
        codes = dreamer.seen.encode(self.agent.vision.without_images(obs))
        going = codes.new_tensor(~restarted[:, None])
        memory = self.memory[0] * going, self.memory[1] * going
        action = self.act(codes, memory)
        self.memory = dreamer.network(codes, dreamer.done.encode(action), memory)
        return action

    def act(self, codes: Tensor, memory: Memory) -> Components:
        strategy, decoder = self.agent.strategy, self.agent.decoder
        parts = (
            [codes, self.agent.dreamer.summary(memory)] if self.agent.settings.memory else [codes]
        )
        inputs = torch.cat([*parts, torch.ones_like(codes[:, :1])], 1).cpu().numpy()
        weights = np.vstack([strategy.population, strategy.mean])[self.candidates]
        return decoder.act(
            (weights.reshape(len(inputs), decoder.width, -1) @ inputs[..., None])[..., 0]
        )


class WorldModel(Agent):
    """Goes through four stages. A curious PPO gathers data, where the paper acts at random.

    Vision and then memory learn from that data, and are frozen. Then the controller evolves, in
    the real environment or in the dream.
    """

    Settings = Settings
    saved = ("explorer", "experience", "vision", "dreamer", "strategy", "stage", "updates", "ages")

    def __init__(self, setup: Setup) -> None:
        check_dense(setup)
        super().__init__(setup)
        settings, self.decoder = self.settings, ActionDecoder(setup.actions)
        exploring = ppo.Settings(num_envs=settings.num_envs, rollout=SEQUENCE, see_compressor=True)
        self.explorer = ppo.PPO(replace(setup, settings=exploring))
        self.experience = Experience(
            setup.observations.shape, setup.actions.shape, self.rng, MAX_BYTES
        )
        sizes = settings.channels, settings.latent
        self.vision = Vision(setup.observations.shape, *sizes, self.rng, setup.device)
        self.dreamer = Dreamer(self.vision.dense, setup.actions.shape, settings.width, self.rng)
        count = genes(self.vision.dense.width, settings.width * settings.memory, self.decoder.width)
        self.strategy = Strategy(count, settings.population, settings.spread, self.rng)
        self.trials = Trials(self.strategy, settings.num_envs)
        self.controller = self.policy(settings.num_envs, self.rng)
        self.stage, self.updates = GATHERING, 0
        self.ages = np.zeros((2, settings.num_envs), int)  # of each env's episode, and its longest

    def policy(self, num_envs: int, rng: np.random.Generator, greedy: bool = False) -> Linear:
        return Linear(self, num_envs, rng)

    @property
    def interruptible(self) -> bool:
        return self.stage == EVOLVING and not self.trials.started

    def advance(self, collector: Collector) -> dict[str, float]:
        if self.stage == GATHERING:
            figures = self.explorer.advance(tapped(collector, self._keep))
            if collector.steps >= self.settings.gather:
                self.stage = SEEING
            return figures
        while self.stage != EVOLVING and not collector.stopping:
            self._see() if self.stage == SEEING else self._remember()
        if collector.stopping:
            return {}
        return self._dream(collector) if self.settings.dream else self._try(collector)

    def restore(self, state: Mapping[str, Any]) -> None:
        expect(state, {"stage": range(EVOLVING + 1)})
        if state["stage"] >= REMEMBERING:  # by then, codes have taken the images' place
            self.experience.observations = self.vision.dense.shape
        super().restore(state)
        confirm(self.stage == GATHERING or len(self.experience), "has no experience")

    def _keep(self, steps: Steps, bonus: np.ndarray) -> None:
        for time, valid in enumerate(steps.valid):
            steps.first[time], age = valid & (self.ages[0] == 0), self.ages[0] + valid
            self.ages = np.array([age * ~steps.done[time], np.maximum(age, self.ages[1])])
        self.experience.add(steps, bonus)

    def _see(self) -> None:
        steps = self.experience.steps
        assert steps is not None
        if self.vision.optimiser is not None and self.updates < self.settings.vision_updates:
            real = np.argwhere(steps.valid)
            self.vision.learn(steps.obs[tuple(self.rng.choice(real, FRAMES_AT_ONCE).T)])
            self.updates += 1
            return
        self.experience.steps = steps = self.vision.coded(steps)
        self.dreamer.adapt(steps[steps.valid])
        self.stage, self.updates = REMEMBERING, 0

    def _remember(self) -> None:
        self.dreamer.learn(self.experience.sample(SEQUENCES_AT_ONCE)[0])
        self.updates += 1
        if self.updates >= self.settings.memory_updates:
            self.stage = EVOLVING

    def _try(self, collector: Collector) -> dict[str, float]:
        def act(candidates: np.ndarray) -> Components:
            self.controller.candidates = candidates
            return self.controller.decide(collector.obs, collector.reward, collector.restarted)

        return self.trials.play(collector, act)

    def _dream(self, collector: Collector) -> dict[str, float]:
        """Evolve in the model, then play the mean for real: a dream's score can flatter."""
        steps, size = self.experience.steps, self.settings.population
        assert steps is not None
        begins = steps.first & steps.valid if (steps.first & steps.valid).any() else steps.valid
        starts, length = np.argwhere(begins), min(int(self.ages[1].max()), MAX_DREAM_STEPS)
        dreamers = self.policy(size * DREAMS, self.rng)
        dreamers.candidates = np.arange(size).repeat(DREAMS)
        for _ in range(DREAM_GENERATIONS):
            start = steps.obs[tuple(np.tile(self.rng.choice(starts, DREAMS), (size, 1)).T)]
            returns = self.dreamer.dream(start, dreamers.act, length, self.settings.temperature)
            self.strategy.tell(returns.reshape(size, DREAMS).mean(1))
        for _ in range(ROLLOUT):
            collector.step(
                self.controller.decide(collector.obs, collector.reward, collector.restarted)
            )
            if collector.stopping:
                break
        collector.collect()
        dreamt = float(returns.mean()) * (collector.unit.size or 1.0)
        return {"generations": self.strategy.generations, "dream_return": dreamt}
