"""Codes that keep what the agent's actions can change (Pathak et al., 2017)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.encoders.custom import CustomEncoder
from agog.encoders.dense import Dense
from agog.encoders.embedding import Embedding, follows, head, real
from agog.encoders.fitting import Fitter, Training
from agog.nets import seeded
from agog.spaces.components import Components, Shape
from agog.steps import Steps

RUN = 16  # steps in a row share a minibatch, as in the papers' unrolls, and so share their codes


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
        encoder: CustomEncoder | None = None,
    ) -> None:
        self.inverse_weight, self.forward_weight = inverse_weight, forward_weight
        self.actions, width = Dense(actions, device), training.width
        with seeded(rng):
            self.embedding = Embedding(observations, width, encoder=encoder)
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
        """Train on a block. Returns the last squared error of the guessed actions."""
        flat = real(steps)
        self.embedding.adapt(flat.next_obs)
        self.actions.adapt(flat.action)
        env, time = np.nonzero(steps.valid.T)
        actions, linked = self.actions.encode(steps.action[time, env]), follows(steps)[time, env]
        cells = time * steps.valid.shape[1] + env

        def plan(rows: np.ndarray) -> tuple[np.ndarray, ...]:
            opens = ~linked[rows]
            opens[0], opens[1:] = True, opens[1:] | (rows[1:] != rows[:-1] + 1)
            places = np.where(opens, len(rows) + opens.cumsum(), np.arange(len(rows))) - 1
            return cells[rows], cells[rows[opens]], rows, places

        obs, next_obs = (side.flat().to(actions.device) for side in (steps.obs, steps.next_obs))
        latest: list[Tensor] = []

        def loss(ends: Any, starts: Any, rows: Any, places: Any) -> Tensor:
            codes = self.embedding(Components.concatenate([next_obs[ends], obs[starts]]))
            before, after = codes.index_select(0, torch.as_tensor(places)), codes[: len(rows)]
            action = actions.index_select(0, torch.as_tensor(rows))
            guess = self.inverse(torch.cat([before, after], 1))
            latest[:] = guess.detach(), action
            total = self.inverse_weight * self.actions.loss(guess, action)
            if self.forward is None:
                return total
            error = nn.functional.mse_loss(self.predict(before, action), after)
            return total.add(error, alpha=self.forward_weight)

        self.fitter.fit(len(time), loss, plan=plan, run=RUN)
        guess, action = latest
        return (self.actions.expected(guess) - action).square().sum(1).mean().item()
