"""How likely a policy's outputs make a batch of actions, with the slopes worked out by hand.

On minibatches this small, autograd takes longer over these few operations than the network does.
"""

import math

import torch
from torch import Tensor

from agog.agents.ppo.network import ActorCritic


class ActionDistribution:
    """Build it without gradients. It holds all with the batch last, where a softmax is quick.

    A row's shortfall (ours) is the sum of floor × log(floor / probability) over the options below
    their floor. Entropy's pull vanishes with an option's probability. This one's does not, so an
    action that is punished almost everywhere is still tried.

    Attributes:
        log_probability: Of each row's whole action.
    """

    def __init__(
        self, network: ActorCritic, outputs: Tensor, discrete: Tensor, continuous: Tensor
    ) -> None:
        self.split, self.log_deviation = network.unused.numel(), network.log_deviation
        self.floors = network.floors
        self.outputs, self.discrete = outputs.T.contiguous(), discrete.T[:, None]
        terms = []
        if self.split:
            logits = self.outputs[: self.split].view(*network.unused.shape, -1)
            self.logs = (logits + network.unused[..., None]).log_softmax(1)
            self.shares = self.logs.exp()
            self.mean_logs = (self.shares * self.logs).sum(1, keepdim=True)
            terms.append(self.logs.gather(1, self.discrete).sum((0, 1)))
        if len(self.log_deviation):
            self.deviation = self.log_deviation.exp()[:, None]
            self.scores = (continuous.T - self.outputs[self.split : -1]) / self.deviation
            terms.append(-self.scores.square().sum(0) / 2 - self.log_deviation.sum())
        self.log_probability = sum(terms[1:], terms[0])

    def entropy(self) -> float:
        """The batch's mean, in nats."""
        of_continuous = (self.log_deviation + math.log(2 * math.pi * math.e) / 2).sum()
        return float(of_continuous - self.mean_logs.sum(0).mean() if self.split else of_continuous)

    def slope(
        self,
        on_log: Tensor,
        on_choice_entropy: Tensor,
        on_amount_entropy: Tensor,
        on_shortfall: Tensor | None,
        on_value: Tensor,
    ) -> Tensor:
        """Return a loss's slope at the outputs, given those at each row's five figures.

        The deviations are no output, so this adds to their gradient.
        """
        parts = []
        if self.split:
            pull = torch.addcmul(on_log, on_choice_entropy, self.logs - self.mean_logs)
            slope = pull.mul_(self.shares).neg_()
            if on_shortfall is not None:
                lift = (self.shares < self.floors) * (self.floors * on_shortfall)
                slope += lift.sum(1, keepdim=True) * self.shares - lift
            slope.scatter_add_(1, self.discrete, on_log.expand(self.discrete.shape))
            parts.append(slope.flatten(0, 1))
        if len(self.log_deviation):
            parts.append(on_log * self.scores / self.deviation)
            assert self.log_deviation.grad is not None
            self.log_deviation.grad += (self.scores.square() - 1) @ on_log + on_amount_entropy.sum()
        return torch.cat([*parts, on_value[None]]).T
