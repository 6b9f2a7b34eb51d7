"""Codes that keep what the agent's actions can change (Pathak et al., 2017)."""

import numpy as np
import torch
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.components import Components, Shape
from agog.encoders.dense import Dense
from agog.encoders.embedding import Embedding, head, real
from agog.encoders.fitting import Fitter, Training
from agog.nets import seeded
from agog.steps import Steps


class InverseFeatures(Stateful):
    """Trained to tell the action from the codes before and after it.

    With a `forward_weight`, also to predict the next code from the code and the action.
    """

    saved = ("fitter", "actions")

    def __init__(
        self,
        observations: Shape,
        actions: Shape,
        training: Training,
        rng: np.random.Generator,
        device: torch.device,
        inverse_weight: float = 1.0,
        forward_weight: float = 0.0,
    ) -> None:
        self.inverse_weight, self.forward_weight = inverse_weight, forward_weight
        self.actions, width = Dense(actions, device), training.width
        with seeded(rng):
            self.embedding = Embedding(observations, width)
            self.inverse = head(2 * width, self.actions.width)
            self.forward = head(width + self.actions.width, width) if forward_weight else None
        networks: list[nn.Module] = [self.embedding, self.inverse]
        self.fitter = Fitter(
            networks + ([self.forward] if self.forward else []), training, rng, device
        )

    def encode(self, batch: Components) -> np.ndarray:
        """Return the codes, [..., width]."""
        return self.embedding.encode(batch).cpu().numpy()

    def predict(self, before: Tensor, action: Tensor) -> Tensor:
        """The forward model's guess at the next code."""
        assert self.forward is not None
        return self.forward(torch.cat([before, action.to(before)], -1))

    def learn(self, steps: Steps) -> float:
        """Train on a block. Returns the last loss."""
        steps = real(steps)
        self.embedding.trunk.adapt(steps.next_obs)
        self.actions.adapt(steps.action)
        actions = self.actions.encode(steps.action)

        def loss(rows: np.ndarray) -> Tensor:
            both = Components.concatenate([steps.obs[rows], steps.next_obs[rows]])
            before, after = self.embedding(both).chunk(2)
            action = actions[rows]
            guess = self.inverse(torch.cat([before, after], 1))
            total = self.inverse_weight * self.actions.surprise(guess, action)
            if self.forward is None:
                return total
            error = nn.functional.mse_loss(self.predict(before, action), after)
            return total + self.forward_weight * error

        return self.fitter.fit(len(actions), loss)
