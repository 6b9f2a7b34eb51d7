"""A policy's distribution over actions: a softmax for each discrete part, and a Gaussian."""

import math

import numpy as np
import torch
from torch import Tensor

FLOOR, FLOORS = 0.003, 0.02  # the probability kept for one option, and for all of a choice's
FORBIDDEN = -1e9  # the logit of an option that is masked, or is only padding


class ActionDistribution:
    """For a batch. It holds the logits with the batch last, where a softmax is much quicker.

    Args:
        logits: [batch, choice, option], padded to the longest choice.
        allowed: Which of those may be taken. Its batch axis may have length 1.
        means: [batch, continuous].
        log_deviation: [continuous].
    """

    def __init__(
        self, logits: Tensor, allowed: Tensor, means: Tensor, log_deviation: Tensor
    ) -> None:
        self.means, self.log_deviation = means, log_deviation
        self.discrete, self.continuous = logits.shape[1] > 0, means.shape[1] > 0
        if self.discrete:
            self.allowed = allowed.permute(1, 2, 0)
            logits = logits.permute(1, 2, 0).contiguous()
            self.log_probs = torch.where(self.allowed, logits, FORBIDDEN).log_softmax(1)

    def log_prob(self, discrete: Tensor, continuous: Tensor) -> Tensor:
        """Of each whole action, less the Gaussian's constant."""
        terms = []
        if self.discrete:
            terms.append(self.log_probs.gather(1, discrete.T[:, None]).sum((0, 1)))
        if self.continuous:
            scores = (continuous - self.means) / self.log_deviation.exp()
            terms.append(-scores.square().sum(1) / 2 - self.log_deviation.sum())
        return sum(terms[1:], terms[0])

    def discrete_entropy(self) -> Tensor | float:
        return -(self.log_probs.exp() * self.log_probs).sum((0, 1)) if self.discrete else 0.0

    def continuous_entropy(self) -> Tensor | float:
        constant = math.log(2 * math.pi * math.e) / 2
        return (self.log_deviation + constant).sum() if self.continuous else 0.0

    def shortfall(self) -> Tensor | float:
        """The sum of floor × log(floor / probability) over the options below their floor (ours).

        Entropy's pull vanishes with an option's probability. This one's does not, so an action that
        is punished almost everywhere is still tried.
        """
        if not self.discrete:
            return 0.0
        floors = (FLOORS / self.allowed.sum(1, keepdim=True)).clamp(max=FLOOR)
        return (floors * self.allowed * (floors.log() - self.log_probs).relu()).sum((0, 1))


def perturbed(
    logits: np.ndarray,
    means: np.ndarray,
    deviation: np.ndarray,
    temperature: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw, in NumPy for speed. The largest logit is then a draw from the softmax."""
    if logits.size:
        logits = logits - temperature * np.log(rng.standard_exponential(logits.shape))
    if means.size:
        means = means + temperature * deviation * rng.standard_normal(means.shape)
    return logits, means
