"""Proximal policy optimisation (Schulman et al., 2017), for every action space."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agog.agents.actions import ActionDecoder
from agog.agents.base import Agent, Policy, Setup
from agog.agents.collector import Collector, Diverged
from agog.agents.ppo import rollouts
from agog.agents.ppo.digits import Digits
from agog.agents.ppo.distribution import ActionDistribution
from agog.agents.ppo.input_scale import InputScaler
from agog.agents.ppo.inputs import PolicyInputs
from agog.agents.ppo.network import ActorCritic
from agog.engine.hashing import StateHasher
from agog.errors import AgogError
from agog.nets import Adam, seeded
from agog.settings import setting
from agog.spaces import Layout
from agog.spaces.components import Components, Shape
from agog.transitions import Transitions
from agog.util.placement import placed_together

SEQUENCE = 16  # with memory, gradients go back this many steps
MAX_LOG_RATIO = 10
CONTINUOUS_LEARNING_RATE = (
    7e-4  # a faster one moves a narrow Gaussian so far that a good policy is lost
)
PLAYING_TEMPERATURE = 0.5  # a trained policy need not explore, but some chance breaks its loops


@dataclass(frozen=True)
class Settings:
    num_envs: int = setting(32, low=1)
    rollout: int = setting(128, low=1)
    epochs: int = setting(3, low=1)
    minibatches: int = setting(8, low=1)
    learning_rate: float = 2e-3
    discount: float = setting(0.99, high=1)
    gae_lambda: float = setting(0.95, high=1)
    clip: float = 0.2
    value_weight: float = 0.25
    entropy: float = 0.03  # for categorical actions
    real_entropy: float = 0.003
    revival: float = 3.0  # for an observation of a few categories
    max_gradient_norm: float = setting(0.5, low=1e-9)
    width: int = setting(128, low=2)
    pixels: int = 0  # that the convolutions see of an image, at most; 0 for all
    options: int = 0  # a choice among more is made as two digits; 0 for never
    memory: bool = False
    last_actions: int = 4
    last_rewards: int = 0
    see_compressor: bool = True


class Decision(NamedTuple):
    """What went into one step's actions, and what came out."""

    inputs: Components
    state: Tensor
    restarted: Tensor
    outputs: Tensor
    action: Components


class Actor(Policy):
    """Runs PPO's network on a batch of envs."""

    def __init__(self, agent: "PPO", num_envs: int, rng: np.random.Generator, greedy: bool) -> None:
        super().__init__(agent.setup, num_envs, rng, greedy)
        self.network, self.device = agent.network, agent.setup.device
        self.temperature = 0.0 if greedy else PLAYING_TEMPERATURE
        self.policy_inputs = agent.new_inputs(num_envs)
        self.needs_reward = agent.settings.last_rewards > 0
        self.state = torch.zeros(num_envs, self.network.state_width, device=self.device)
        self.decoder, self.digits = ActionDecoder(self.actions), agent.digits

    def decide(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Components:
        return self.to_action(self.decide_all(obs, reward, restarted))

    @torch.no_grad()
    def decide_all(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Decision:
        inputs, state = self.policy_inputs.read(obs, reward, restarted), self.state
        fresh = torch.as_tensor(restarted[None], device=self.device)
        outputs, self.state = self.network(inputs, state, fresh)
        action = self.network.sample(outputs, self.rng, self.temperature)
        return Decision(inputs, state, fresh, outputs, action)

    def to_action(self, decision: Decision) -> Components:
        """Return the decision's action in the space's own units."""
        action = decision.action
        if action.reals.size:
            action = Components(action.categories, self.decoder.in_bounds(action.reals))
        self.policy_inputs.action = action
        return self.digits.read(action)


class PPO(Agent):
    """Maximises the task's reward plus the bonus."""

    Settings = Settings
    saved = ("network", "optimiser", "hasher", "updates")

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        settings = self.settings
        if settings.memory and settings.rollout % SEQUENCE:
            raise AgogError(f"with memory, rollout must be a multiple of {SEQUENCE}")
        self.hasher = StateHasher(setup.observations.shape, setup.actions.shape)
        self.digits = Digits(setup.actions.shape, settings.options)
        seen = setup.observations.shape
        images = seen.shrunk(settings.pixels).images
        inputs = seen.pooled() + self.new_inputs(1).shape + Shape(images=images)
        with seeded(self.rng):
            self.network = ActorCritic(inputs, self.digits.shape, settings.width, settings.memory)
        self.input_scaler = InputScaler(seen, inputs)
        self.input_scaler.begin(self.network)
        self.network.to(setup.device)
        self.optimiser = Adam(
            self.network.parameters(), settings.learning_rate, settings.max_gradient_norm
        )
        self.actor = self.policy(settings.num_envs, self.rng)
        self.actor.temperature = 1.0
        self.upcoming: Decision | None = None
        self.updates = 0

    @classmethod
    def defaults(cls, observations: Layout, actions: Layout, curious: bool) -> Mapping[str, Any]:
        rate = {"learning_rate": CONTINUOUS_LEARNING_RATE} if actions.shape.reals else {}
        return {"see_compressor": curious, **rate}

    @classmethod
    def sized(
        cls, observations: Layout, actions: Layout, settings: Any, fixed: Collection[str]
    ) -> Any:
        return rollouts.fitted(observations, actions, settings, fixed, SEQUENCE)

    def new_inputs(self, num_envs: int) -> PolicyInputs:
        settings = self.settings
        hasher = self.hasher if settings.see_compressor else None
        pasts = settings.last_actions, settings.last_rewards
        return PolicyInputs(self.digits.shape, num_envs, *pasts, hasher, settings.pixels)

    def policy(self, num_envs: int, rng: np.random.Generator, greedy: bool = False) -> Actor:
        return Actor(self, num_envs, rng, greedy)

    def advance(self, collector: Collector) -> dict[str, float]:
        self.hasher.restore(collector.curiosity.hasher.state())
        if collector.restarted.all():  # perhaps by a reset, which the last decision did not foresee
            self.upcoming = None
        decisions = [
            self.upcoming
            or self.actor.decide_all(collector.obs, collector.reward, collector.restarted)
        ]
        for _ in range(self.settings.rollout):
            collector.step(self.actor.to_action(decisions[-1]))
            decisions.append(
                self.actor.decide_all(collector.obs, collector.reward, collector.restarted)
            )
            if collector.stopping:
                break
        self.upcoming = decisions[-1]
        steps, bonus = collector.collect()
        if len(bonus) < self.settings.rollout or not steps.valid.any():
            return {}
        figures = self._learn(decisions, steps, steps.reward + bonus)
        if not self.optimiser.values.isfinite().all():
            raise Diverged("the agent's weights are no longer finite")
        return figures

    def _learn(
        self, decisions: list[Decision], steps: Transitions, rewards: np.ndarray
    ) -> dict[str, float]:
        network, settings, device = self.network, self.settings, self.setup.device
        envs = settings.num_envs
        outputs = torch.cat([decision.outputs for decision in decisions])
        values = network.value(outputs).cpu().numpy().reshape(-1, envs)
        gains = advantages(rewards, values, steps, settings.discount, settings.gae_lambda)

        decisions = decisions[:-1]
        inputs = Components.concatenate([decision.inputs for decision in decisions])
        actions = Components.concatenate([decision.action for decision in decisions])
        states = torch.cat([decision.state for decision in decisions])
        restarted = torch.cat([decision.restarted for decision in decisions]).flatten()
        discrete = torch.as_tensor(actions.categories, dtype=torch.long, device=device)
        continuous = torch.as_tensor(actions.reals, dtype=torch.float32, device=device)
        with torch.no_grad():
            old = ActionDistribution(network, outputs[:-envs], discrete, continuous)
            entropy = old.entropy()

        def flat(array: np.ndarray) -> Tensor:
            return torch.as_tensor(array.ravel(), dtype=torch.float32, device=device)

        self.updates += 1
        returns = network.normalise_returns(flat(gains + values[:-1]), max(0.1, 1 / self.updates))
        gains = (gains - gains[steps.valid].mean()) / (gains[steps.valid].std() + 1e-8)
        targets = torch.stack([old.log_probability, flat(gains), returns, flat(steps.valid)])

        # A minibatch is made of sequences, [time, sequence]; without memory each is one step long.
        length = SEQUENCE if settings.memory else 1
        sequences = (
            np.arange(gains.size).reshape(-1, length, envs).transpose(1, 0, 2).reshape(length, -1)
        )
        batches = min(settings.minibatches, sequences.shape[1])
        resident = inputs.to(device)
        # Where a policy generalises, stray actions cost more than they find.
        revival = settings.revival * (self.input_scaler.narrowness(self.hasher.kept) > 1)
        step = self.input_scaler.paced_step(network, self.optimiser, self.hasher.kept)
        for _ in range(settings.epochs):
            picks = np.array_split(self.rng.permutation(sequences.shape[1]), batches)
            for rows in placed_together([sequences[:, each].ravel() for each in picks], device):
                index = torch.as_tensor(rows)
                state = states.index_select(0, index[: len(rows) // length])
                batch = discrete.index_select(0, index), continuous.index_select(0, index)
                slope_at = partial(self._slope, revival, *batch, targets.index_select(1, index))
                fresh = restarted.index_select(0, index).view(length, -1)
                self.optimiser.gradient.zero_()
                network.add_gradients(resident[rows], state, fresh, slope_at)
                step()
        # Last, so that the inputs were scaled alike when acting and when learning.
        network.trunk.adapt(inputs)
        if settings.see_compressor:
            self.input_scaler.follow(
                network.input_scale, self.hasher.kept, steps.reward[steps.valid]
            )
        return {"entropy": entropy}

    @torch.no_grad()
    def _slope(
        self, revival: float, discrete: Tensor, continuous: Tensor, targets: Tensor, outputs: Tensor
    ) -> Tensor:
        """The loss is the value's error and the shortfall, less the clipped gain and entropies."""
        settings = self.settings
        old_log_probability, gains, returns, valid = targets
        likelihood = ActionDistribution(self.network, outputs, discrete, continuous)
        change = likelihood.log_probability - old_log_probability
        ratio = change.clamp(max=MAX_LOG_RATIO).exp_()
        unclipped = ((ratio - 1).mul_(gains.sign()) <= settings.clip) & (change <= MAX_LOG_RATIO)
        share = valid / -len(valid)
        return likelihood.slope(
            ratio.mul_(gains).mul_(share).mul_(unclipped),
            share * settings.entropy,
            share * settings.real_entropy,
            share * -revival if revival else None,
            (returns - outputs[:, -1]).mul_(share).mul_(2 * settings.value_weight),
        )


def advantages(
    rewards: np.ndarray, values: np.ndarray, steps: Transitions, discount: float, gae_lambda: float
) -> np.ndarray:
    """Generalised advantage estimates, [time, env], from values at [time + 1, env].

    The row after an episode's end is a filler that shows the final observation, so a truncated
    episode is bootstrapped from the right value, and the filler's zero ends the sum.
    """
    errors = (rewards + discount * values[1:] * ~steps.terminated - values[:-1]) * steps.valid
    carried = discount * gae_lambda * steps.valid
    for time in reversed(range(len(errors) - 1)):
        errors[time] += carried[time] * errors[time + 1]
    return errors
