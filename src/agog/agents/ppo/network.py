"""PPO's network: a distribution over actions, and a value."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from agog.nets import InputEncoder, fast_precision, mlp
from agog.nets.fused_mlp import FusedMLP
from agog.spaces.components import Components, Shape

# The pooled picture learns quickly; at full strength, young convolutions would drown it.
IMAGE_SCALE = 0.1
FLOOR, FLOORS = 0.003, 0.02  # the probability kept for one option, and for all of a choice's


class ActorCritic(nn.Module):
    """Gives a softmax for each categorical part of the action and a Gaussian for each real part.

    Its outputs lie side by side in one vector: logits, then means, then the normalised value.
    """

    unused: Tensor
    floors: Tensor
    value_scale: Tensor

    def __init__(self, inputs: Shape, actions: Shape, width: int, memory: bool) -> None:
        super().__init__()
        self.trunk = InputEncoder(inputs, width, IMAGE_SCALE)
        self.input_scale = np.ones(inputs.width, np.float32)
        self.body = mlp(width, width)
        self.memory = nn.GRUCell(width, width) if memory else None
        self.state_width = width if memory else 0
        # Logits are padded to the longest choice, so that all choices are handled at once.
        sizes = torch.tensor(actions.sizes, dtype=torch.long)
        unused = torch.arange(max(actions.sizes, default=1)) >= sizes[:, None]
        self.register_buffer("unused", unused * -1e4, persistent=False)
        floors = (FLOORS / sizes[:, None]).clamp(max=FLOOR) * ~unused
        self.register_buffer("floors", floors[..., None], persistent=False)
        self.unused_on_host = self.unused.numpy()
        self.head = mlp(width, unused.numel() + actions.reals + 1)
        self.fused_mlp = FusedMLP(self.trunk, self.body, *([] if memory else [self.head]))
        self.log_deviation = nn.Parameter(torch.full((actions.reals,), -0.5))
        self.register_buffer("value_scale", torch.tensor([0.0, 1.0]))
        with torch.no_grad():
            for parameter in self.head[-1].parameters():
                parameter.mul_(0.01)

    def forward(
        self, inputs: Components, state: Tensor, restarted: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run over a flat batch that is [time, env] like `restarted`. Returns outputs and state."""
        if self.memory is None:
            return self.fused_mlp(inputs, self.input_scale), state
        hidden, states = self.fused_mlp(inputs, self.input_scale), []
        for row, fresh in zip(hidden.chunk(len(restarted)), restarted, strict=True):
            state = self.memory(row, state * ~fresh[:, None])
            states.append(state)
        return self.head(hidden + torch.cat(states)).float(), state

    def add_gradients(
        self,
        inputs: Components,
        state: Tensor,
        restarted: Tensor,
        slope_at: Callable[[Tensor], Tensor],
    ) -> None:
        """Run a training pass. `slope_at` gives the loss's slope at the outputs."""
        if self.fused_mlp.fused and self.fused_mlp.stacks[-1] is self.head:
            self.fused_mlp.add_gradients(inputs, self.input_scale, slope_at)
            return
        with fast_precision(state.device):
            outputs, _ = self(inputs, state, restarted)
        learned = [parameter for parameter in self.parameters() if parameter.requires_grad]
        outputs.backward(slope_at(outputs.detach()), inputs=learned)

    def get_extra_state(self) -> np.ndarray:
        return self.input_scale

    def set_extra_state(self, state: np.ndarray) -> None:
        self.input_scale = state

    def sample(self, outputs: Tensor, rng: np.random.Generator, temperature: float) -> Components:
        """Draw actions; at temperature 0, the likeliest. Reals are not yet clipped."""
        values, unused = outputs.cpu().numpy(), self.unused_on_host
        split = unused.size
        logits = values[:, :split].reshape(len(values), *unused.shape) + unused
        means = values[:, split:-1].astype(np.float64)
        if split:
            logits = logits - temperature * np.log(rng.standard_exponential(logits.shape))
        if means.size:
            deviation = self.log_deviation.exp().cpu().numpy()
            means += temperature * deviation * rng.standard_normal(means.shape)
        return Components(logits.argmax(2).astype(np.int32), means)

    def value(self, outputs: Tensor) -> Tensor:
        """The value, in the reward's units."""
        return self.value_scale[0] + self.value_scale[1] * outputs[:, -1]

    @torch.no_grad()
    def normalise_returns(self, returns: Tensor, rate: float) -> Tensor:
        """Move the value's scale towards these returns without moving any value (Pop-Art)."""
        (mean, deviation), wide = self.value_scale.tolist(), returns.cpu().double()
        new_mean = mean + rate * (wide.mean().item() - mean)
        variance = deviation**2 + rate * ((wide - new_mean).square().mean().item() - deviation**2)
        new_deviation = max(math.sqrt(max(variance, 0)), 1e-4 * abs(new_mean), 1e-6)
        weight, bias = self.head[-1].parameters()
        if rate < 1:  # the first scale is arbitrary, and so are the values under it
            weight[-1] *= deviation / new_deviation
            bias[-1] = (deviation * bias[-1] + mean - new_mean) / new_deviation
        self.value_scale.copy_(torch.tensor([new_mean, new_deviation]))
        return (returns - new_mean) / new_deviation
