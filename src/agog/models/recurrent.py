"""A recurrent world model, for worlds that one observation does not reveal."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agog.encoders.dense import Dense
from agog.models.next_step import NeuralModel, listed
from agog.models.prediction import Prediction, Reader
from agog.nets import mlp, seeded
from agog.spaces.components import Shape
from agog.steps import Steps

SEQUENCE = 32  # gradients go back this many steps
SEQUENCES_AT_ONCE = 16
REWARD_WEIGHT = 30.0  # of a squared error in units of the largest reward, against nats


class Forecast(NamedTuple):
    """A recurrent model's outputs, each [..., n] or [...]."""

    observation: Tensor  # for `Reader.read`
    reward: Tensor  # in units of the largest so far
    ending: Tensor  # the log odds that the episode terminates
    error: Tensor  # the model's own mean squared error on the observation
    extras: Tensor


class Core(nn.Module):
    """One step: from an input vector and a hidden state to features and the next state."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.inlet, self.cell = nn.Linear(inputs, width), nn.GRUCell(width, width)
        self.head = mlp(width, width, outputs)
        with torch.no_grad():
            for parameter in self.head[-1].parameters():
                parameter.zero_()
            # Units begin with memories of 1 to 20 steps, so that a long lag has a gradient.
            self.cell.bias_hh[width : 2 * width] = torch.linspace(0, 3, width)


class RecurrentModel(NeuralModel):
    """A GRU that sees observations, actions and rewards.

    It predicts the next observation, the reward, the episode's end, its own error, and `extras`
    more numbers of the caller's choice. Only the observation counts in its bits. Its data is
    [time, env]; its state is [env, width + 1]: the hidden units, and the last reward.
    """

    network: Core
    saved = ("seen", "done", "reward_unit")

    def __init__(
        self,
        observations: Shape,
        actions: Shape,
        rng: np.random.Generator,
        device: torch.device | str = "cpu",
        width: int = 64,
        extras: int = 0,
    ) -> None:
        device, reader = torch.device(device), Reader(observations.pooled())
        self.seen, self.done = Dense(observations.pooled(), device), Dense(actions, device)
        self.width, self.widths = width, [reader.width, 1, 1, 1, extras]
        self.reward_unit = 0.0
        with seeded(rng):
            network = Core(self.seen.width + self.done.width + 1, width, sum(self.widths))
        super().__init__(network, reader, rng, device)

    def first_state(self, num_envs: int) -> Tensor:
        return torch.zeros(num_envs, self.width + 1, device=self.device)

    def in_units(self, rewards: np.ndarray) -> Tensor:
        return self.first_weights.new_tensor(rewards / (self.reward_unit or 1.0))

    def step(self, seen: Tensor, done: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Take in encoded observations and actions. Returns features, and the hidden units."""
        inputs = self.network.inlet(torch.cat([seen, done, state[:, -1:]], 1))
        hidden = self.network.cell(inputs, state[:, :-1])
        return inputs + hidden, hidden

    def forecast(self, features: Tensor) -> Forecast:
        observation, *singles, extras = self.network.head(features).split(self.widths, -1)
        reward, ending, error = (single[..., 0] for single in singles)
        return Forecast(observation, reward, ending, error, extras)

    def run(self, data: Steps, state: Tensor | None = None) -> tuple[Tensor, list[Tensor]]:
        """Go through pooled steps. Returns their features, and the state before each and after."""
        state = self.first_state(data.valid.shape[1]) if state is None else state
        seen, done = self.seen.encode(data.obs), self.done.encode(data.action)
        rewards = self.in_units(data.reward[..., None])
        begins, ends, real = (
            torch.as_tensor(flags[..., None], device=self.device)
            for flags in (data.first, data.done, data.valid)
        )
        features, states = [], []
        for time in range(len(seen)):
            states.append(state.masked_fill(begins[time], 0))
            row, hidden = self.step(seen[time], done[time], states[-1])
            after = torch.cat([hidden, rewards[time]], 1).masked_fill(ends[time], 0)
            state = torch.where(real[time], after, states[-1])
            features.append(row)
        return torch.stack(features), [*states, state]

    @torch.no_grad()
    def distribution(self, data: Steps, state: Tensor | None = None) -> tuple[Prediction, Tensor]:
        data = data.pooled()
        features, states = self.run(data, state)
        outputs = self.forecast(features.flatten(0, 1)).observation
        return self.reader.read(outputs, data.obs.flat()), states[-1]

    def bits(self, data: Steps) -> np.ndarray:
        bits, state = np.zeros(data.valid.shape), None
        for start in range(0, len(bits), SEQUENCE):
            rows = slice(start, start + SEQUENCE)
            prediction, state = self.distribution(data[rows], state)
            bits[rows] = prediction.bits(self.outcomes(data[rows])).reshape(bits[rows].shape)
        return bits * data.valid

    def learn(self, data: Steps) -> None:
        """Train on as many steps as the block has, in sequences cut from it at random."""
        data = data.pooled()
        self.adapt(data)
        rows, envs = data.valid.shape
        length = min(SEQUENCE, rows)
        for _ in range(-(-data.valid.size // (length * SEQUENCES_AT_ONCE))):
            starts = self.rng.integers(rows - length + 1, size=SEQUENCES_AT_ONCE)
            picked = self.rng.integers(envs, size=SEQUENCES_AT_ONCE)
            self.train(data[starts + np.arange(length)[:, None], picked])

    def adapt(self, data: Steps) -> None:
        """Refit the units of the reals and of the reward."""
        batch = listed(data)
        self.seen.adapt(batch.obs)
        self.done.adapt(batch.action)
        self.reader.adapt(batch.obs, batch.next_obs)
        self.reward_unit = max(self.reward_unit, float(np.abs(batch.reward).max(initial=0)))

    @torch.enable_grad()
    def train(self, data: Steps, extras: np.ndarray | None = None) -> float:
        """Take one step on pooled sequences, and return their mean bits. NaN extras are skipped."""
        if not data.valid.any():
            return 0.0
        batch = data[data.valid]
        forecast = self.forecast(self.run(data)[0][torch.as_tensor(data.valid)])
        prediction = self.reader.read(forecast.observation, batch.obs)
        nats = prediction.nats(batch.next_obs).sum(1)
        ended = nats.new_tensor(batch.terminated)
        loss = (
            nats
            + REWARD_WEIGHT * (forecast.reward - self.in_units(batch.reward)).square()
            + 3 * nn.functional.binary_cross_entropy_with_logits(forecast.ending, ended)
            + (forecast.error - prediction.errors(batch.next_obs).detach().mean(1)).square()
        )
        if extras is not None:
            wanted = nats.new_tensor(extras[data.valid])
            loss = loss + ((forecast.extras - wanted.nan_to_num()) * ~wanted.isnan()).square().sum(
                1
            )
        self.optimiser.minimise(loss.mean())
        return nats.mean().item() / np.log(2)
