"""Codes of observations and of trajectories, as DEIR learns them (Wan et al., 2023)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.checkpoint import Stateful, expect
from agog.checkpoint.blocks import components_form
from agog.encoders.custom import CustomEncoder
from agog.encoders.dense import Dense
from agog.encoders.embedding import Embedding, differ, head, real
from agog.encoders.fitting import Fitter, Training
from agog.nets import seeded
from agog.nets.batches import at_usual_size
from agog.spaces.components import Components, Shape
from agog.steps import Steps

QUEUE = 100_000
QUEUE_BYTES = 2**26  # large observations get a shorter queue


class Discriminator(Stateful):
    """Trained to tell a real transition from one that ends in an observation from a queue."""

    saved = ("fitter", "actions", "queue")

    def __init__(
        self,
        observations: Shape,
        actions: Shape,
        training: Training,
        rng: np.random.Generator,
        device: torch.device,
        encoder: CustomEncoder | None = None,
    ) -> None:
        self.rng, self.device, width = rng, device, training.width
        self.observations, self.actions = observations, Dense(actions, device)
        with seeded(rng):
            self.embedding = Embedding(observations, width, norm=True, encoder=encoder)
            self.embedding.head.extend([nn.LayerNorm(width), nn.ReLU()])
            self.cell = nn.GRUCell(width, width)
            self.judge = head(2 * width + self.actions.width, 1, norm=True)
        networks = [self.embedding, self.cell, self.judge]
        self.fitter = Fitter(networks, training, rng, device, max_norm=0.5)
        self.queue = Components(
            np.zeros((0, len(observations.sizes)), np.int32),
            np.zeros((0, observations.reals)),
            tuple(np.zeros((0, *image), np.uint8) for image in observations.images),
        )
        row_bytes = 4 * len(observations.sizes) + 8 * observations.reals + observations.pixels
        self.capacity = min(QUEUE, 1 + QUEUE_BYTES // row_bytes)

    def restore(self, state: Mapping[str, Any]) -> None:
        expect(state, {"queue": components_form(self.observations, None)})
        self.queue.images = tuple(state["queue"]["images"])  # only these say if they are floats
        super().restore(state)
        expect(state["queue"], components_form(self.observations, len(self.queue)), "queue")

    @torch.no_grad()
    def follow(self, steps: Steps, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Run over a block from `state`, [env, width], the trajectory code before its first row.

        Returns the codes of `obs` and `next_obs`, and the trajectory codes, [time + 1, env, width],
        where row t + 1 has taken in `obs[t]`.
        """
        before, after = self.embedding.encode_both(steps)
        going, valid = (
            torch.as_tensor(mask[..., None], device=self.device)
            for mask in (~steps.first, steps.valid)
        )
        states = [torch.as_tensor(state, device=self.device)]
        for time, codes in enumerate(before):
            states.append(self.cell(codes, states[-1] * going[time]).where(valid[time], states[-1]))
        return before.cpu().numpy(), after.cpu().numpy(), torch.stack(states).cpu().numpy()

    def learn(self, steps: Steps, states: np.ndarray, admitted: np.ndarray) -> float:
        """Train on a block. Returns the last loss.

        Args:
            steps: The block.
            states: For each real transition, the trajectory code from before its `obs`.
            admitted: For each real transition, whether its `next_obs` joins the queue.
        """
        steps = real(steps)
        self.queue = Components.concatenate([self.queue, steps.next_obs[admitted]])[
            -self.capacity :
        ]
        self.embedding.adapt(steps.next_obs)
        self.actions.adapt(steps.action)
        actions, earlier = (
            self.actions.encode(steps.action),
            torch.as_tensor(states).to(self.device),
        )

        obs, next_obs, queue = (b.to(self.device) for b in (steps.obs, steps.next_obs, self.queue))

        def plan(rows: np.ndarray) -> tuple[np.ndarray, ...]:
            return rows, *self.rng.integers(len(queue), size=(2, len(rows)))

        def loss(rows: Any, drawn: Any, spare: Any) -> Tensor:
            true = next_obs[rows]
            fake = queue[spare + (drawn - spare) * differ(queue[drawn], true)]
            usable = torch.as_tensor(differ(fake, true))
            codes = self.embedding(Components.concatenate([obs[rows], true, fake]))
            now = at_usual_size(self.cell, codes[: len(rows)], earlier[rows].to(codes)).repeat(2, 1)
            then = at_usual_size(self.cell, codes[len(rows) :], now)
            logits = self.judge(torch.cat([now, then, actions[rows].repeat(2, 1).to(now)], 1))
            on_true, on_fake = logits.float().view(2, -1)
            fooled = (nn.functional.softplus(on_fake) * usable).sum() / usable.sum().clamp(min=1)
            return (nn.functional.softplus(-on_true).mean() + fooled) / 2

        return self.fitter.fit(len(actions), loss, plan=plan)
