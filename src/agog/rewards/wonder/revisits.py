"""Judges noise situation by situation (ours): will a sight like this one ever help again?"""

from typing import Any

import numpy as np
import torch
from torch import nn

from agog.checkpoint import Stateful
from agog.encoders.fitting import run_epoch
from agog.engine.hashing import StateHasher
from agog.engine.noise_filter import apart, comparable
from agog.nets import Adam, InputEncoder, mlp, seeded
from agog.nets.fused_mlp import FusedMLP
from agog.spaces.components import Components, Shape
from agog.steps import Steps
from agog.util.sizing import sample_rows
from agog.util.stats import ramp

WIDTH = 32
BATCH = 256
TRANSITIONS_PER_BATCH = 2048
NEAR = 0.1  # of the distance between unrelated observations
DOUBTED, TRUSTED = 0.1, 0.4  # of the usual recurrence


class RevisitClassifier(Stateful):
    """Predicts whether a never-seen observation will recur, exactly or as the next step's likeness.

    Real things do. Scrambled ones do not, however many of their components are signal elsewhere.
    """

    saved = ("network", "optimiser", "usual", "base_logit", "doubtful")

    def __init__(
        self, shape: Shape, hasher: StateHasher, rng: np.random.Generator, device: torch.device
    ) -> None:
        self.hasher, self.rng, self.device = hasher, rng, device
        self.batch = sample_rows(shape.width, BATCH)
        with seeded(rng):
            self.trunk, self.head = InputEncoder(shape, WIDTH), mlp(WIDTH, 1)
        for parameter in self.head[-1].parameters():
            nn.init.zeros_(parameter)
        self.network = nn.ModuleList([self.trunk, self.head]).to(device)
        self.fused_mlp = FusedMLP(self.trunk, self.head)
        self.optimiser = Adam(self.network.parameters(), 1e-2)
        self.usual, self.base_logit = 0.5, 0.0
        self.doubtful = False  # of anything in the last update; if not, `trust` need not be asked

    def trust(self, batch: Components) -> np.ndarray:
        """From 0, for noise, to 1."""
        with torch.inference_mode():
            recurrence = self._logits(batch).sigmoid().cpu().numpy()
        return ramp(recurrence / self.usual, DOUBTED, TRUSTED)

    def learn(self, steps: Steps, keys: np.ndarray, unseen: np.ndarray) -> None:
        """Learn from a block, given the hashes of its ends and which were never seen before."""
        time, env = np.nonzero(steps.valid)
        _, firsts, which, counts = np.unique(keys[time, env], True, True, True)
        new = self.rng.permutation(firsts[unseen[time[firsts], env[firsts]]])
        batches = -(-len(time) // TRANSITIONS_PER_BATCH)
        new, anyone = new[: batches * self.batch], self.rng.integers(len(time), size=self.batch)

        rows = np.concatenate([anyone, new])
        starts, ends = steps.obs[time[rows], env[rows]], steps.next_obs[time[rows], env[rows]]
        self.trunk.adapt(ends[: self.batch])
        before, after = (
            comparable(batch, self.hasher.moments) * self.hasher.kept for batch in (starts, ends)
        )
        unrelated = apart(after[: self.batch], after[: self.batch][::-1]).mean() + 1e-9
        recurs = np.where(
            counts[which[rows]] > 1, 1, np.exp(-apart(before, after) / (NEAR * unrelated))
        )
        self.usual = float(recurs[: self.batch].mean()) + 1e-6
        if not len(new):
            return
        # The share that recurs is known at once; the network learns only who departs from it.
        rate = (recurs[self.batch :].sum() + self.usual) / (len(new) + 1 + 1e-3)
        self.base_logit = float(np.log(rate / (1 - rate)))
        targets = torch.as_tensor(recurs, dtype=torch.float32, device=self.device)
        ends, parts = ends.to(self.device), -(-len(new) // self.batch)

        def loss(picked: Any) -> torch.Tensor:
            logits = self._logits(ends[picked])
            return nn.functional.binary_cross_entropy_with_logits(logits, targets[picked])

        minibatches = np.array_split(np.arange(self.batch, len(rows)), parts)
        run_epoch(self.optimiser, loss, zip(minibatches))
        self.doubtful = bool(self.trust(ends[self.batch :]).min() < 1)

    def _logits(self, batch: Components) -> torch.Tensor:
        return self.fused_mlp(batch, self.hasher.kept)[:, 0] + self.base_logit
