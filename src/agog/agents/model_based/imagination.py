"""A recurrent controller, and its rollouts inside a recurrent world model."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from agog.agents.actions import ActionDecoder
from agog.models.recurrent import RecurrentModel
from agog.nets import mlp
from agog.util.stats import CLIP

OUTPUT_COST = 2e-3  # keeps outputs away from where a softmax or a tanh has no gradient


class Controller(nn.Module):
    """Sees the encoded observation and the last reward."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.inlet, self.cell = nn.Linear(inputs + 1, width), nn.GRUCell(width, width)
        self.head = mlp(width, width, outputs)
        for parameter in self.head[-1].parameters():
            parameter.detach().mul_(0.1)

    def forward(self, seen: Tensor, reward: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.inlet(torch.cat([seen, reward], 1))
        hidden = self.cell(inputs, hidden)
        return self.head(inputs + hidden), hidden


class Moment(NamedTuple):
    """Where a rollout starts: an encoded observation, and both networks' states before it."""

    seen: Tensor
    model_state: Tensor
    hidden: Tensor


class Imagination(NamedTuple):
    """`curiosity` weighs the model's estimate of its own error. Its first extra is the bonus."""

    controller: Controller
    model: RecurrentModel
    decoder: ActionDecoder
    discount: float
    curiosity: float

    def returns(self, start: Moment, noise: Tensor) -> Tensor:
        """Return each rollout's discounted pay. `noise` is [step, rollout, output].

        The true next observation is not to be had here, so the error is the predicted one.
        """
        model, (seen, state, hidden) = self.model, start
        total, weight = seen.new_zeros(len(seen)), seen.new_ones(len(seen))
        moments = model.done.moments
        mean, deviation = seen.new_tensor(moments.mean), seen.new_tensor(moments.deviation)
        for jitter in noise:
            outputs, hidden = self.controller(seen, state[:, -1:], hidden)
            choices, reals = self.decoder.relax(outputs + jitter)
            done = torch.cat([choices, ((reals - mean) / deviation).clamp(-CLIP, CLIP)], 1)
            features, memory = model.step(seen, done, state)
            forecast = model.forecast(features)
            intrinsic = forecast.reward + forecast.extras[:, 0] + self.curiosity * forecast.error
            total = total + weight * (intrinsic - OUTPUT_COST * outputs.square().mean(1))
            weight = weight * self.discount * torch.sigmoid(-forecast.ending)
            seen = model.reader.imagine(forecast.observation, seen, model.seen)
            state = torch.cat([memory, forecast.reward[:, None]], 1)
        return total
