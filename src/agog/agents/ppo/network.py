"""PPO's networks: what any of them owes the agent, and the default one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.agents.ppo.distribution import ActionDistribution
from agog.agents.ppo.input_scale import InputScaler
from agog.nets import Adam, InputEncoder, fast_precision, mlp
from agog.nets.fused_mlp import FusedMLP
from agog.spaces.components import Components, Shape

# The pooled picture learns quickly; at full strength, young convolutions would drown it.
IMAGE_SCALE = 0.1


class PolicyNetwork(nn.Module):
    """Its outputs lie side by side: logits, then means, then the normalised value.

    `forward(inputs, state, restarted)` runs over a flat batch that is [time, env] like `restarted`,
    and returns the outputs and the last state. A state of zeros begins an episode.

    Attributes:
        exists: [1, choice, option]. False where logits are only padding, up to the longest choice.
        recurrent: Whether gradients pass through the state.
    """

    exists: Tensor
    value_scale: Tensor
    recurrent, state_width = False, 0

    def __init__(self, actions: Shape) -> None:
        super().__init__()
        sizes = torch.tensor(actions.sizes, dtype=torch.long)
        exists = torch.arange(max(actions.sizes, default=1)) < sizes[None, :, None]
        self.register_buffer("exists", exists, persistent=False)
        self.register_buffer("value_scale", torch.tensor([0.0, 1.0]))
        self.log_deviation = nn.Parameter(torch.full((actions.reals,), -0.5))
        self.output_widths = [exists.numel(), actions.reals, 1]

    def distribution(
        self, outputs: Tensor, allowed: Tensor | None
    ) -> tuple[ActionDistribution, Tensor]:
        """Return the distribution over actions, and the normalised values."""
        logits, means, values = outputs.split(self.output_widths, 1)
        logits = logits.unflatten(1, self.exists.shape[1:])
        allowed = self.exists if allowed is None else allowed
        return ActionDistribution(logits, allowed, means, self.log_deviation), values[:, 0]

    def value(self, outputs: Tensor) -> Tensor:
        """The value, in the reward's units."""
        return self.value_scale[0] + self.value_scale[1] * outputs[:, -1]

    @torch.no_grad()
    def normalise_returns(self, returns: Tensor, rate: float) -> Tensor:
        """Move the value's scale towards these returns, and return them on that scale."""
        (mean, deviation), wide = self.value_scale.tolist(), returns.cpu().double()
        new_mean = mean + rate * (wide.mean().item() - mean)
        variance = deviation**2 + rate * ((wide - new_mean).square().mean().item() - deviation**2)
        new_deviation = max(math.sqrt(max(variance, 0)), 1e-4 * abs(new_mean), 1e-6)
        if rate < 1:  # the first scale is arbitrary, and so are the values under it
            self.keep_values(deviation / new_deviation, (mean - new_mean) / new_deviation)
        self.value_scale.copy_(torch.tensor([new_mean, new_deviation]))
        return (returns - new_mean) / new_deviation

    def keep_values(self, factor: float, shift: float) -> None:
        """Stretch and shift the normalised value, so that a new scale moves no value (Pop-Art)."""

    def precision(self) -> Any:
        """The context for a training pass."""
        return torch.autocast("cpu", enabled=False)

    def cues(
        self, kept: np.ndarray, inputs: Components, actions: Components, rewards: np.ndarray
    ) -> np.ndarray:
        """Which pooled components it must heed, although they are not `kept` as free of noise."""
        return np.zeros_like(kept)

    def is_table(self, signal: np.ndarray) -> bool:
        """Whether it is much like a table."""
        return False

    def stepper(self, optimiser: Adam, signal: np.ndarray) -> Callable[[], None]:
        """The optimiser's step for this update."""
        return optimiser.step

    def adapt(self, inputs: Components, signal: np.ndarray, rewards: np.ndarray) -> None:
        """After an update, fit the scaling of the inputs to a rollout."""


class ActorCritic(PolicyNetwork):
    """The default: two normalised layers that the policy and the value share, and perhaps a GRU.

    Args:
        seen: The observation.
        inputs: That pooled, with whatever else the policy sees.
    """

    def __init__(
        self, seen: Shape, inputs: Shape, actions: Shape, width: int, memory: bool
    ) -> None:
        super().__init__(actions)
        self.trunk = InputEncoder(inputs, width, IMAGE_SCALE)
        self.body = mlp(width, width)
        self.memory = nn.GRUCell(width, width) if memory else None
        self.recurrent, self.state_width = memory, width * memory
        self.head = mlp(width, sum(self.output_widths))
        self.fused_mlp = FusedMLP(self.trunk, self.body, *([] if memory else [self.head]))
        with torch.no_grad():
            for parameter in self.head[-1].parameters():
                parameter.mul_(0.01)
        self.input_scaler = InputScaler(seen, inputs)
        self.input_scale = self.input_scaler.begin(self.trunk)

    def forward(
        self, inputs: Components, state: Tensor, restarted: Tensor
    ) -> tuple[Tensor, Tensor]:
        if self.memory is None:
            return self.fused_mlp(inputs, self.input_scale), state
        hidden, states = self.fused_mlp(inputs, self.input_scale), []
        for row, fresh in zip(hidden.unflatten(0, (len(restarted), -1)), restarted, strict=True):
            state = self.memory(row, state * ~fresh[:, None])
            states.append(state)
        return self.head(hidden + torch.cat(states)).float(), state

    def keep_values(self, factor: float, shift: float) -> None:
        weight, bias = self.head[-1].parameters()
        weight[-1] *= factor
        bias[-1] = factor * bias[-1] + shift

    def precision(self) -> Any:
        return fast_precision(self.value_scale.device)

    def cues(
        self, kept: np.ndarray, inputs: Components, actions: Components, rewards: np.ndarray
    ) -> np.ndarray:
        return self.input_scaler.cues(kept, inputs, actions, rewards)

    def is_table(self, signal: np.ndarray) -> bool:
        return self.input_scaler.narrowness(signal) > 1

    def stepper(self, optimiser: Adam, signal: np.ndarray) -> Callable[[], None]:
        return self.input_scaler.paced_step(self.trunk, optimiser, signal)

    def adapt(self, inputs: Components, signal: np.ndarray, rewards: np.ndarray) -> None:
        self.trunk.adapt(inputs)
        self.input_scaler.follow(self.input_scale, signal, rewards)

    def get_extra_state(self) -> np.ndarray:
        return self.input_scale

    def set_extra_state(self, state: np.ndarray) -> None:
        self.input_scale = state
