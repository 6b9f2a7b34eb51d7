"""Turns a controller's outputs into actions."""

import numpy as np
import torch
from torch import Tensor

from agog.spaces import Layout
from agog.spaces.components import Components


class ActionDecoder:
    """Reads `width` outputs: a score for each value of each category, then the reals.

    A real with bounds is squashed into them.
    """

    def __init__(self, actions: Layout) -> None:
        self.sizes, self.offsets = actions.shape.sizes, actions.shape.offsets
        self.first_real = int(self.offsets[-1])
        self.width = self.first_real + actions.shape.reals
        self.low, self.high = actions.bounds
        self.bounded = self.high - self.low < 1e30
        low, high = np.where(self.bounded, self.low, -1), np.where(self.bounded, self.high, 1)
        self.centre, self.reach = (high + low) / 2, (high - low) / 2

    def act(self, outputs: np.ndarray) -> Components:
        """Take the best value of each category."""
        categories = np.empty((len(outputs), len(self.sizes)), np.int32)
        for column, size in enumerate(self.sizes):
            start = self.offsets[column]
            categories[:, column] = outputs[:, start : start + size].argmax(1)
        reals = outputs[:, self.first_real :].astype(float)
        return Components(categories, self.in_bounds(np.where(self.bounded, np.tanh(reals), reals)))

    def in_bounds(self, reals: np.ndarray) -> np.ndarray:
        """Stretch −1 to 1 over each real's bounds, where it has them, and clip to those."""
        return np.clip(self.centre + self.reach * reals, self.low, self.high)

    def jitter(self, lead: tuple[int, ...], spread: float, rng: np.random.Generator) -> np.ndarray:
        """Noise for outputs: Gumbel, which draws categories from a softmax, and then Gaussian."""
        choices = rng.gumbel(size=(*lead, self.first_real))
        return np.concatenate([choices, rng.normal(0, spread, (*lead, len(self.low)))], -1)

    def relax(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Like `act`, with gradients: one-hot categories, and reals in the space's own units.

        A category has the gradient of its softmax.
        """
        *scores, reals = outputs.split([*self.sizes, len(self.low)], 1)
        chosen = [reals[:, :0]]
        for part in scores:
            soft = part.softmax(1)
            one_hot = torch.zeros_like(soft).scatter(1, soft.argmax(1, keepdim=True), 1)
            chosen.append(soft + (one_hot - soft).detach())
        squashed = torch.where(
            torch.as_tensor(self.bounded, device=reals.device), reals.tanh(), reals
        )
        return torch.cat(chosen, 1), reals.new_tensor(self.centre) + reals.new_tensor(
            self.reach
        ) * squashed
