"""Vision and memory for the agent `world-model`: how they learn, and how they dream."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.encoders.dense import Dense
from agog.encoders.variational import Vae
from agog.models.mixture_density import Memory, MixtureDensity
from agog.models.recurrent import REWARD_WEIGHT
from agog.nets import Adam, fast_precision, seeded
from agog.spaces.components import Components, Shape
from agog.steps import Steps
from agog.util.stats import CLIP


class Vision(Stateful):
    """Codes an observation: its images by autoencoders, and then everything standardised."""

    saved = ("autoencoders", "optimiser", "dense")

    def __init__(
        self,
        shape: Shape,
        channels: int,
        latent: int,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self.rng, self.device = rng, device
        with seeded(rng):
            self.autoencoders = nn.ModuleList(
                Vae(planes, channels, latent) for planes, *_ in shape.images
            )
        self.autoencoders.to(device)
        self.optimiser = Adam(self.autoencoders.parameters(), 1e-3) if shape.images else None
        self.dense = Dense(Shape(shape.sizes, shape.reals + latent * len(shape.images)), device)

    def learn(self, batch: Components) -> None:
        """Take one step on a flat batch with images."""
        assert self.optimiser is not None
        with fast_precision(self.device):
            losses = [vae.loss(images, self.rng) for vae, images in self._pairs(batch)]
        self.optimiser.minimise(torch.stack(losses).sum())

    @torch.no_grad()
    def without_images(self, batch: Components) -> Components:
        """Replace each image by its latent numbers. The batch may have any leading axes."""
        reals, flat = [batch.reals], batch.flat()
        for vae, images in self._pairs(flat):
            codes = torch.cat(
                [vae.encode(part) for part in np.array_split(images, len(flat) // 64 + 1)]
            )
            reals.append(codes.cpu().numpy().reshape(*batch.reals.shape[:-1], -1))
        return Components(batch.categories, np.concatenate(reals, -1))

    def coded(self, steps: Steps) -> Steps:
        obs, next_obs = map(self.without_images, (steps.obs, steps.next_obs))
        return replace(steps, obs=obs, next_obs=next_obs)

    def _pairs(self, batch: Components) -> list[tuple[Vae, np.ndarray]]:
        return list(zip(self.autoencoders, batch.images, strict=True))  # type: ignore[arg-type]


class Dreamer(Stateful):
    """A mixture-density network over codes, with the encoders of its inputs."""

    saved = ("network", "optimiser", "done", "reward_unit", "centre", "spread")

    def __init__(self, seen: Dense, actions: Shape, width: int, rng: np.random.Generator) -> None:
        self.seen, self.done, self.rng = seen, Dense(actions, seen.device), rng
        with seeded(rng):
            self.network = MixtureDensity(seen.width, self.done.width, width).to(seen.device)
        self.optimiser = Adam(self.network.parameters(), 4e-3, max_norm=10.0)
        self.reward_unit = 1.0
        self.centre, self.spread = torch.zeros(width, device=seen.device), 1.0

    def summary(self, memory: Memory) -> Tensor:
        """The hidden units, centred and scaled like a code, which makes a search much shorter."""
        return (memory[0] - self.centre) / self.spread

    def adapt(self, batch: Steps) -> None:
        """Set the units from a flat batch of coded steps."""
        self.seen.adapt(batch.obs)
        self.done.adapt(batch.action)
        self.reward_unit = float(np.abs(batch.reward).max()) or 1.0

    def learn(self, steps: Steps) -> float:
        """Take one step on coded sequences. Returns their mean negative log density, in bits."""
        if not steps.valid.any():
            return 0.0
        codes, actions = self.seen.encode(steps.obs), self.done.encode(steps.action)
        going = codes.new_tensor(steps.valid & ~steps.done)[..., None]
        memory, hiddens = self.network.first_memory(codes.shape[1]), []
        for time in range(len(codes)):
            hidden, cell = self.network(codes[time], actions[time], memory)
            memory = hidden * going[time], cell * going[time]
            hiddens.append(hidden)
        real, batch = torch.as_tensor(steps.valid), steps[steps.valid]
        hidden = torch.stack(hiddens)[real]
        self.centre = hidden.detach().mean(0)
        self.spread = (hidden - self.centre).square().mean().sqrt().item() or 1.0
        nats = self.network.nats(hidden, codes[real], self.seen.encode(batch.next_obs)).mean()
        reward, ending = self.network.outcomes(hidden, actions[real])
        missed = nn.functional.mse_loss(reward, nats.new_tensor(batch.reward / self.reward_unit))
        ended = nn.functional.binary_cross_entropy_with_logits(
            ending, nats.new_tensor(batch.terminated)
        )
        self.optimiser.minimise(nats + REWARD_WEIGHT * (missed + ended))
        return nats.item() / np.log(2)

    @torch.no_grad()
    def dream(
        self,
        start: Components,
        act: Callable[[Tensor, Memory], Components],
        length: int,
        temperature: float,
    ) -> np.ndarray:
        """Play from coded observations inside the model. Returns each dream's expected return."""
        codes, memory = self.seen.encode(start), self.network.first_memory(len(start))
        total, alive = codes.new_zeros(len(start)), codes.new_ones(len(start))
        for _ in range(length):
            actions = self.done.encode(act(codes, memory))
            memory = self.network(codes, actions, memory)
            reward, ending = self.network.outcomes(memory[0], actions)
            total, alive = total + alive * reward, alive * torch.sigmoid(-ending)
            codes = self.network.sample(memory[0], codes, temperature, self.rng).clamp(-CLIP, CLIP)
        return self.reward_unit * total.cpu().numpy()
