"""Acts with PPO's network, in training and afterwards."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agog.agents.actions import ActionDecoder
from agog.agents.policy import Policy
from agog.agents.ppo.distribution import perturbed
from agog.spaces.components import Components

if TYPE_CHECKING:
    from agog.agents.ppo.agent import PPO

PLAYING_TEMPERATURE = 0.5  # a trained policy need not explore, but some chance breaks its loops


class Decision(NamedTuple):
    """What went into one step's actions, and what came out."""

    inputs: Components
    state: Tensor
    restarted: Tensor
    allowed: np.ndarray | None
    outputs: Tensor
    action: Components


class Actor(Policy):
    """Runs PPO's network on a batch of envs."""

    def __init__(self, agent: "PPO", num_envs: int, rng: np.random.Generator, greedy: bool) -> None:
        super().__init__(agent.setup, num_envs, rng, greedy)
        self.network, self.device = agent.network, agent.setup.device
        self.temperature = 0.0 if greedy else PLAYING_TEMPERATURE
        self.inputs = agent.new_inputs(num_envs)
        self.needs_reward = agent.settings.last_rewards > 0
        self.state = torch.zeros(num_envs, self.network.state_width, device=self.device)
        self.decoder, self.digits = ActionDecoder(self.actions), agent.digits
        self.exists = self.network.exists.cpu().numpy()

    def decide(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Components:
        return self.carry_out(self.choose(obs, reward, restarted))

    @torch.no_grad()
    def choose(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Decision:
        inputs = obs if self.inputs is None else self.inputs.read(obs, reward, restarted)
        state, fresh = self.state, torch.as_tensor(restarted[None], device=self.device)
        outputs, self.state = self.network(inputs, state, fresh)
        return Decision(inputs, state, fresh, *self._draw(outputs))

    def carry_out(self, decision: Decision) -> Components:
        """Return the decision's action in the space's own units."""
        action = decision.action
        if action.reals.size:
            action = Components(action.categories, self.decoder.in_bounds(action.reals))
        if self.inputs is not None:
            self.inputs.action = action
        return self.digits.read(action)

    def _draw(self, outputs: Tensor) -> tuple[np.ndarray | None, Tensor, Components]:
        values, split, mask = outputs.cpu().numpy(), self.exists.size, self.action_mask
        logits = values[:, :split].reshape(len(values), *self.exists.shape[1:])
        means = values[:, split:-1].astype(np.float64)
        deviation = self.network.log_deviation.exp().cpu().numpy() if means.size else means
        scores, means = perturbed(logits, means, deviation, self.temperature, self.rng)
        allowed = None if mask is None else self.digits.allowed(mask, scores)
        best = np.where(self.exists if allowed is None else allowed, scores, -np.inf).argmax(2)
        return allowed, outputs, Components(best.astype(np.int32), means)
