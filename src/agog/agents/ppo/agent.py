"""Proximal policy optimisation (Schulman et al., 2017, arXiv:1707.06347), for every action space.

Read down from `PPO.advance`: a rollout, its advantages, and some epochs of `ppo_loss`.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agog.agents.base import Agent, Setup
from agog.agents.collector import Collector, Diverged
from agog.agents.ppo import rollouts
from agog.agents.ppo.actor import Actor, Decision
from agog.agents.ppo.digits import Digits
from agog.agents.ppo.distribution import ActionDistribution
from agog.agents.ppo.inputs import PolicyInputs
from agog.agents.ppo.network import ActorCritic, PolicyNetwork
from agog.agents.ppo.own_network import OwnNetwork
from agog.agents.ppo.settings import CONTINUOUS_LEARNING_RATE, Settings
from agog.engine.hashing import StateHasher
from agog.errors import AgogError
from agog.nets import Adam, seeded
from agog.spaces import Layout
from agog.spaces.components import Components, Shape
from agog.transitions import Transitions
from agog.util.placement import placed_together

MAX_LOG_RATIO = 10


class Targets(NamedTuple):
    """What the loss needs of each step, beside the network's new outputs."""

    discrete: Tensor  # the action that was taken
    continuous: Tensor
    log_prob: Tensor  # of that action, when it was taken
    advantages: Tensor
    returns: Tensor  # normalised
    valid: Tensor  # 0 on the filler that follows an episode


class Loss(NamedTuple):
    total: Tensor
    policy: Tensor  # this and the rest are for each step, to be logged
    value: Tensor
    log_ratio: Tensor


class PPO(Agent):
    """Maximises the task's reward plus the bonus."""

    Settings = Settings
    saved = ("network", "optimiser", "hasher", "cues", "updates")

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        settings, own = self.settings, setup.network is not None
        self.hasher = StateHasher(setup.observations.shape, setup.actions.shape)
        self.cues = np.zeros_like(self.hasher.kept)  # noise that the reward depends on
        self.digits = Digits(setup.actions.shape, 0 if own else settings.options)
        with seeded(self.rng):
            self.network = self.new_network().to(setup.device)
        if self.network.recurrent and settings.rollout % settings.bptt:
            raise AgogError(f"with memory, rollout must be a multiple of {settings.bptt} (bptt)")
        self.optimiser = Adam(self.network.parameters(), 0.0, settings.max_gradient_norm)
        self.actor = self.policy(settings.num_envs, self.rng)
        self.actor.temperature = 1.0
        self.upcoming: Decision | None = None  # made after the last rollout, for its final value
        self.updates = 0

    def advance(self, collector: Collector) -> dict[str, float]:
        def choose() -> Decision:
            self.actor.action_mask = collector.action_mask
            return self.actor.choose(collector.obs, collector.reward, collector.restarted)

        self.hasher.restore(collector.curiosity.hasher.state())
        self.optimiser.lr = self.settings.learning_rate_at(collector.steps, collector.max_steps)
        # A reset of every env is one that the last decision may not have foreseen.
        decisions = [choose() if collector.restarted.all() else self.upcoming or choose()]
        for _ in range(self.settings.rollout):
            collector.step(self.actor.carry_out(decisions[-1]))
            decisions.append(choose())
            if collector.stopping:
                break
        self.upcoming = decisions[-1]
        steps, bonus = collector.collect()
        if len(bonus) < self.settings.rollout or not steps.valid.any():
            return {}
        return self._learn(decisions, steps, steps.reward + bonus)

    def _learn(
        self, decisions: list[Decision], steps: Transitions, rewards: np.ndarray
    ) -> dict[str, float]:
        network, settings, device = self.network, self.settings, self.setup.device
        valid = steps.valid
        self.updates += 1

        # Advantages and returns, [time, env].
        outputs = torch.cat([decision.outputs for decision in decisions])
        values = network.value(outputs).cpu().numpy().reshape(-1, settings.num_envs)
        advantages = gae(rewards, values, steps, settings.discount, settings.gae_lambda)
        returns = advantages + values[:-1]
        explained_variance = 1 - advantages[valid].var() / (returns[valid].var() or np.inf)
        advantages = (advantages - advantages[valid].mean()) / (advantages[valid].std() + 1e-8)

        # The rollout as one flat batch.
        def flat(array: np.ndarray) -> Tensor:
            return torch.as_tensor(array.ravel(), dtype=torch.float32, device=device)

        inputs, states, restarted, allowed, taken = self._joined(decisions[:-1])
        discrete = torch.as_tensor(taken.categories, dtype=torch.long, device=device)
        actions = discrete, torch.as_tensor(taken.reals, dtype=torch.float32, device=device)
        with torch.no_grad():
            old, _ = network.distribution(outputs[: valid.size], allowed)
            normalised = network.normalise_returns(flat(returns), max(0.1, 1 / self.updates))
            targets = Targets(
                *actions, old.log_prob(*actions), flat(advantages), normalised, flat(valid)
            )
            entropy = old.discrete_entropy() + old.continuous_entropy()

        # Some epochs of minibatches. Where a policy generalises, stray actions cost more than
        # they find, so only a table revives them.
        self.cues |= network.cues(self.hasher.kept | self.cues, inputs, taken, steps.reward.ravel())
        signal = self.hasher.kept | self.cues
        revival = settings.revival * network.is_table(signal)
        step, resident, logged = network.stepper(self.optimiser, signal), inputs.to(device), []
        for rows, length in self._minibatches(valid.size):
            index = torch.as_tensor(rows)
            batch = Targets(*(column.index_select(0, index) for column in targets))
            first_states = states.index_select(0, index[: len(rows) // length])
            with network.precision():
                new, _ = network(resident[rows], first_states, restarted[index].view(length, -1))
            policy, value = network.distribution(new, None if allowed is None else allowed[index])
            loss = ppo_loss(policy, value, batch, settings, revival)
            self.optimiser.gradient.zero_()
            loss.total.backward()
            step()
            logged.append(torch.stack([*loss[1:], batch.valid]).detach())
        if not self.optimiser.values.isfinite().all():
            raise Diverged("the agent's weights are no longer finite")
        # Last, so that the inputs were scaled alike when acting and when learning.
        network.adapt(inputs, signal, steps.reward[valid])

        policy_loss, value_loss, log_ratio, counted = torch.cat(logged, 1)
        figures = {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "approx_kl": log_ratio.expm1() - log_ratio,
            "clip_fraction": log_ratio.expm1().abs() > settings.clip,
        }
        return {name: float((x * counted).sum() / counted.sum()) for name, x in figures.items()} | {
            "entropy": float((entropy * targets.valid).sum() / valid.sum()),
            "explained_variance": float(explained_variance),
            "learning_rate": self.optimiser.lr,
        }

    def _joined(
        self, decisions: list[Decision]
    ) -> tuple[Components, Tensor, Tensor, Tensor | None, Components]:
        """The inputs, states, restarts, masks and actions of a rollout."""
        inputs, states, restarted, masks, _, actions = zip(*decisions, strict=True)
        allowed = None
        if any(mask is not None for mask in masks):
            everything = self.actor.exists.repeat(self.settings.num_envs, 0)
            joined = np.concatenate([everything if mask is None else mask for mask in masks])
            allowed = torch.as_tensor(joined, device=self.setup.device)
        return (
            Components.concatenate(inputs),
            torch.cat(states),
            torch.cat(restarted).flatten(),
            allowed,
            Components.concatenate(actions),
        )

    def _minibatches(self, size: int) -> Iterator[tuple[Any, int]]:
        """Yield the rows of each, as [time, sequence], and the length of its sequences."""
        settings = self.settings
        length = settings.bptt if self.network.recurrent else 1
        grid = np.arange(size).reshape(-1, length, settings.num_envs)
        sequences = grid.transpose(1, 0, 2).reshape(length, -1)
        for _ in range(settings.epochs):
            order = self.rng.permutation(sequences.shape[1])
            picks = np.array_split(order, min(settings.minibatches, len(order)))
            batches = [sequences[:, each].ravel() for each in picks]
            for rows in placed_together(batches, self.setup.device):
                yield rows, length

    def new_network(self) -> PolicyNetwork:
        setup, settings = self.setup, self.settings
        if setup.network is None:
            return ActorCritic(*self.network_shapes(), settings.width, settings.memory)
        for name in ("memory", "last_rewards", "see_compressor"):
            if getattr(settings, name):
                raise AgogError(f"{name} is a setting of the default network, and not of your own")
        return OwnNetwork(setup.network, setup.observations, setup.actions)

    def network_shapes(self) -> tuple[Shape, Shape, Shape]:
        """The default network's observation, inputs and action."""
        seen, extra = self.setup.observations.shape, self.new_inputs(1)
        assert extra is not None
        pictures = Shape(images=seen.shrunk(self.settings.pixels).images)
        return seen, seen.pooled() + extra.shape + pictures, self.digits.shape

    def new_inputs(self, num_envs: int) -> PolicyInputs | None:
        """A user's network gets the observation alone."""
        if self.setup.network is not None:
            return None
        settings = self.settings
        hasher = self.hasher if settings.see_compressor else None
        pasts = settings.last_actions, settings.last_rewards
        return PolicyInputs(self.digits.shape, num_envs, *pasts, hasher, settings.pixels)

    def policy(self, num_envs: int, rng: np.random.Generator, greedy: bool = False) -> Actor:
        return Actor(self, num_envs, rng, greedy)

    @classmethod
    def defaults(cls, observations: Layout, actions: Layout) -> Mapping[str, Any]:
        return {"learning_rate": CONTINUOUS_LEARNING_RATE} if actions.shape.reals else {}

    @classmethod
    def sized(
        cls, observations: Layout, actions: Layout, settings: Any, fixed: Collection[str]
    ) -> Any:
        return rollouts.fitted(observations, actions, settings, fixed, settings.bptt)


def ppo_loss(
    policy: ActionDistribution, values: Tensor, batch: Targets, settings: Settings, revival: float
) -> Loss:
    """The clipped surrogate, the value's squared error, and the entropy bonuses."""
    log_ratio = policy.log_prob(batch.discrete, batch.continuous) - batch.log_prob
    log_ratio = log_ratio.clamp(max=MAX_LOG_RATIO)
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
    policy_loss = -torch.minimum(ratio * batch.advantages, clipped * batch.advantages)
    value_loss = (values - batch.returns).square()
    loss = (
        policy_loss
        + settings.value_weight * value_loss
        - settings.entropy * policy.discrete_entropy()
        - settings.real_entropy * policy.continuous_entropy()
    )
    if revival:
        loss = loss + revival * policy.shortfall()
    return Loss((loss * batch.valid).mean(), policy_loss, value_loss, log_ratio)


def gae(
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
