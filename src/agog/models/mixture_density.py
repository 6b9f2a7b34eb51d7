"""The recurrent mixture-density network of World Models (Ha and Schmidhuber, 2018)."""

import math

import numpy as np
import torch
from torch import Tensor, nn

GAUSSIANS = 5  # for each latent number
LEAST_LOG_DEVIATION = -4.0

Memory = tuple[Tensor, Tensor]


class MixtureDensity(nn.Module):
    """Predicts the next code from a code and an action; and, for dreams, the reward and the end."""

    def __init__(self, latent: int, actions: int, width: int) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(latent + actions, width)
        self.mixture = nn.Linear(width, 3 * GAUSSIANS * latent)
        self.outcome = nn.Sequential(nn.Linear(width + actions, 64), nn.ReLU(), nn.Linear(64, 2))

    def first_memory(self, count: int) -> Memory:
        hidden = self.mixture.weight.new_zeros(count, self.cell.hidden_size)
        return hidden, hidden.clone()

    def forward(self, codes: Tensor, actions: Tensor, memory: Memory) -> Memory:
        return self.cell(torch.cat([codes, actions], 1), memory)

    def outcomes(self, hidden: Tensor, actions: Tensor) -> tuple[Tensor, ...]:
        """The reward, and the log odds of termination."""
        return self.outcome(torch.cat([hidden, actions], 1)).unbind(1)

    def nats(self, hidden: Tensor, codes: Tensor, next_codes: Tensor) -> Tensor:
        """The negative log density of each next code."""
        logits, means, log_deviations = self._parts(hidden, codes)
        scores = (next_codes[:, None] - means) / log_deviations.exp()
        logs = logits.log_softmax(1) - scores.square() / 2 - log_deviations
        return (math.log(2 * math.pi) / 2 - logs.logsumexp(1)).sum(1)

    def sample(
        self, hidden: Tensor, codes: Tensor, temperature: float, rng: np.random.Generator
    ) -> Tensor:
        """Draw next codes. The temperature divides the logits, and multiplies the variances."""
        logits, means, log_deviations = self._parts(hidden, codes)
        noisy = logits / temperature + logits.new_tensor(rng.gumbel(size=logits.shape))
        chosen = noisy.argmax(1, keepdim=True)
        noise = codes.new_tensor(rng.normal(0, math.sqrt(temperature), codes.shape))
        return means.gather(1, chosen)[:, 0] + log_deviations.gather(1, chosen)[:, 0].exp() * noise

    def _parts(self, hidden: Tensor, codes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each [batch, Gaussian, latent]. The means are changes to the code (ours)."""
        logits, changes, logs = self.mixture(hidden).unflatten(1, (3, GAUSSIANS, -1)).unbind(1)
        floored = LEAST_LOG_DEVIATION + nn.functional.softplus(logs - LEAST_LOG_DEVIATION)
        return logits, codes[:, None] + changes, floored
