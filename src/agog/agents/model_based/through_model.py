"""The controller of 1990: its gradient comes through a frozen model of the world."""

from dataclasses import dataclass

import numpy as np
import torch

from agog.agents.actions import ActionDecoder
from agog.agents.base import Agent, Policy, Setup, check_dense
from agog.agents.collector import Collector
from agog.agents.model_based.experience import Experience, tapped
from agog.agents.model_based.imagination import Controller, Imagination, Moment
from agog.models.recurrent import SEQUENCE, SEQUENCES_AT_ONCE, RecurrentModel
from agog.nets import Adam, seeded
from agog.settings import setting
from agog.spaces.components import Components
from agog.steps import Steps

ROLLOUTS_AT_ONCE = 64


@dataclass(frozen=True)
class Settings:
    num_envs: int = setting(8, low=1)
    horizon: int = setting(20, low=1)
    discount: float = setting(0.98, high=1)
    curiosity: float = setting(0.01, low=-1e6)  # of the largest reward, for the predicted error
    exploration: float = 0.5  # the deviation of the noise on real outputs
    learning_rate: float = 2e-3
    model_updates: int = 8  # after each 32 steps of every env
    controller_updates: int = 4
    width: int = setting(64, low=2)
    plans: int = 0  # rollouts to compare before each action
    predict_self: bool = False


class Pilot(Policy):
    """Runs the controller, and with `plans` takes the first action of the best imagined rollout."""

    needs_reward = True

    def __init__(
        self, agent: "ThroughModel", num_envs: int, rng: np.random.Generator, greedy: bool
    ) -> None:
        super().__init__(agent.setup, num_envs, rng, greedy)
        self.mind, self.settings = agent.mind, agent.settings
        self.memory = self.mind.model.first_state(num_envs)[:, :-1]
        self.hidden = torch.zeros_like(self.memory)

    @torch.no_grad()
    def decide(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Components:
        controller, model, decoder = self.mind[:3]
        going = self.memory.new_tensor(~restarted[:, None])
        state = torch.cat([self.memory, model.in_units(reward[:, None])], 1) * going
        now = Moment(model.seen.encode(obs.pooled()), state, self.hidden * going)
        outputs, self.hidden = controller(now.seen, state[:, -1:], now.hidden)
        if self.settings.plans:
            jitter = self._best_first_jitter(now)
        else:
            jitter = decoder.jitter((len(obs),), self.settings.exploration, self.rng) * (
                not self.greedy
            )
        action = decoder.act(outputs.cpu().numpy() + jitter)
        if self.settings.plans:
            self.memory = model.step(now.seen, model.done.encode(action), state)[1]
        return action

    def _best_first_jitter(self, now: Moment) -> np.ndarray:
        """The plans differ only in their first action, so that luck later on cannot decide."""
        envs, plans, decoder = len(now.seen), self.settings.plans, self.mind.decoder
        noise = np.zeros((self.settings.horizon, envs * plans, decoder.width))
        noise[0] = decoder.jitter((envs * plans,), 2 * self.settings.exploration, self.rng)
        noise[0, ::plans] = 0  # the controller's own choice is always among them
        copies = Moment(*(part.repeat_interleave(plans, 0) for part in now))
        returns = self.mind.returns(copies, now.seen.new_tensor(noise)).view(envs, plans)
        return noise[0, np.arange(envs) * plans + returns.argmax(1).cpu().numpy()]


class ThroughModel(Agent):
    """Trains the model on its experience, then the controller on rollouts in the model."""

    Settings = Settings
    saved = ("model", "controller", "optimiser", "experience")

    def __init__(self, setup: Setup) -> None:
        check_dense(setup)
        super().__init__(setup)
        settings, decoder = self.settings, ActionDecoder(setup.actions)
        shapes, extras = (setup.observations.shape, setup.actions.shape), 1
        extras += decoder.width * settings.predict_self
        self.model = RecurrentModel(*shapes, self.rng, setup.device, settings.width, extras)
        with seeded(self.rng):
            self.controller = Controller(self.model.seen.width, settings.width, decoder.width)
        self.controller.to(setup.device)
        self.optimiser = Adam(self.controller.parameters(), settings.learning_rate, max_norm=1.0)
        self.mind = Imagination(
            self.controller, self.model, decoder, settings.discount, settings.curiosity
        )
        self.experience = Experience(shapes[0].pooled(), shapes[1], self.rng)
        self.pilot = self.policy(settings.num_envs, self.rng)

    def policy(self, num_envs: int, rng: np.random.Generator, greedy: bool = False) -> Pilot:
        return Pilot(self, num_envs, rng, greedy)

    def advance(self, collector: Collector) -> dict[str, float]:
        for _ in range(SEQUENCE):
            collector.step(self.pilot.decide(collector.obs, collector.reward, collector.restarted))
            if collector.stopping:
                break
        tapped(collector, self._keep).collect()
        figures: dict[str, float] = {}
        if collector.stopping:
            return figures
        for _ in range(self.settings.model_updates):
            steps, bonus = self.experience.sample(SEQUENCES_AT_ONCE)
            figures["model_bits"] = self.model.train(steps, self._extras(steps, bonus))
        moments = self.moments()
        for _ in range(self.settings.controller_updates if len(moments.seen) else 0):
            figures["imagined_return"] = self.improve(moments)
        return figures

    def improve(self, moments: Moment) -> float:
        """Take one step up the imagined return. Only the controller's weights change."""
        picked = self.rng.integers(len(moments.seen), size=ROLLOUTS_AT_ONCE)
        lead = self.settings.horizon, ROLLOUTS_AT_ONCE
        noise = self.mind.decoder.jitter(lead, self.settings.exploration, self.rng)
        start = Moment(*(part[picked] for part in moments))
        value = self.mind.returns(start, start.seen.new_tensor(noise)).mean()
        self.optimiser.minimise(-value)
        return value.item()

    @torch.no_grad()
    def moments(self) -> Moment:
        """Go through some real sequences, and return every moment of them."""
        steps = self.experience.sample(SEQUENCES_AT_ONCE)[0]
        seen, states = self.model.seen.encode(steps.obs), self.model.run(steps)[1][:-1]
        going = seen.new_tensor(steps.valid & ~steps.done)[..., None]
        hiddens = [torch.zeros_like(states[0][:, :-1])]
        for time in range(SEQUENCE - 1):
            hiddens.append(
                self.controller(seen[time], states[time][:, -1:], hiddens[-1])[1] * going[time]
            )
        real = torch.as_tensor(steps.valid)
        return Moment(seen[real], torch.stack(states)[real], torch.stack(hiddens)[real])

    def _keep(self, steps: Steps, bonus: np.ndarray) -> None:
        steps = steps.pooled()
        self.model.adapt(steps)
        self.experience.add(steps, bonus)

    def _extras(self, steps: Steps, bonus: np.ndarray) -> np.ndarray:
        """The bonus and, if the model predicts the controller, the action that came next."""
        extras = bonus[..., None] / (self.model.reward_unit or 1.0)
        if not self.settings.predict_self:
            return extras
        coming = np.roll(self.model.done.encode(steps.action).cpu().numpy(), -1, 0)
        coming[-1], coming[steps.done | ~np.roll(steps.valid, -1, 0)] = np.nan, np.nan
        return np.concatenate([extras, coming], 2)
