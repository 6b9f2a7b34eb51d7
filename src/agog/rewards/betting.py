"""The betting learner's game (Schmidhuber, 1997) as a reward for any trainer. The form is ours."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.checkpoint import Array
from agog.nets import Adam, InputEncoder, mlp, seeded
from agog.rewards.base import Context, Reward
from agog.settings import setting
from agog.spaces.components import Components
from agog.steps import Steps
from agog.util.placement import placed_together
from agog.util.stats import RunningMoments

HIDDEN = 64
BATCH = 128
PREJUDICE = 24.0


@dataclass(frozen=True)
class BettingSettings:
    questions: int = setting(64, low=1, high=4096)
    odds: float = setting(2.0, low=1)  # a side bets only when it is at least this sure


class Betting(Reward):
    """Two predictors answer yes-or-no questions about the next observation.

    Money moves only on a question where both are confident and they disagree, and the step pays
    the share of questions on which it moved. Both learn that noise is a toss-up, and stop betting.
    """

    Settings = BettingSettings
    learn_every = 2048
    saved = ("network", "optimiser", "moments", "asked", "marks", "lead")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.device, self.shape = context.device, context.observations.pooled()
        count = self.settings.questions
        # Each question is about one component, so noise spoils only its own questions.
        self.asked = np.sort(np.resize(self.rng.permutation(self.shape.width), count))
        self.marks = self.rng.random(count)
        self.moments = RunningMoments(self.shape.reals)
        self.lead = 0.0
        with seeded(self.rng):
            inputs = self.shape + context.actions
            left = nn.ModuleList(
                [InputEncoder(inputs, HIDDEN), mlp(HIDDEN, HIDDEN, count, norm=False)]
            )
        self.sides: list[Any] = [left, deepcopy(left)]
        self.network = nn.ModuleList(self.sides).to(self.device)
        # The sides are born with opposite opinions, which only experience wears away.
        with torch.no_grad():
            for (_, head), sign in zip(self.sides, (1, -1), strict=True):
                head[-1].weight *= sign * PREJUDICE
                head[-1].bias *= sign
        self.optimiser = Adam(self.network.parameters(), 3e-3)

    def score(self, steps: Steps, memory: Any) -> np.ndarray:
        with torch.inference_mode():
            logits = self._logits(steps.obs.pooled().beside(steps.action).flat())
            return self._stakes(logits).abs().mean(1).cpu().numpy().reshape(steps.valid.shape)

    def learn(self, steps: Steps, memory: Any) -> dict[str, float]:
        steps = steps[steps.valid].pooled()
        situations = steps.obs.beside(steps.action)
        for trunk, _ in self.sides:
            trunk.adapt(situations)
        self.moments.update(steps.next_obs.reals)
        answers = torch.as_tensor(self._answers(steps), dtype=torch.float32, device=self.device)
        order, wins = self.rng.permutation(len(answers)), []
        situations = situations.to(self.device)
        for rows in placed_together(np.array_split(order, -(-len(order) // BATCH)), self.device):
            logits, truth = self._logits(situations[rows]), answers[rows]
            wins.append((self._stakes(logits.detach()) * (2 * truth - 1)).mean(1).sum())
            loss = nn.functional.binary_cross_entropy_with_logits(logits, truth.expand_as(logits))
            self.optimiser.minimise(loss)
        won = sum(torch.stack(wins).tolist())
        self.lead += won
        return {"bet_loss": loss.item(), "left_won": won / len(order), "lead": self.lead}

    def saved_forms(self) -> dict[str, Any]:
        return {"asked": Array(np.int64, len(self.asked), high=self.shape.width - 1)}

    def _logits(self, situations: Components) -> Tensor:
        """Each side's log odds of yes, [2, batch, questions]."""
        return torch.stack([head(trunk(situations)) for trunk, head in self.sides])

    def _stakes(self, logits: Tensor) -> Tensor:
        """+1 where LEFT bets on yes against RIGHT, -1 where it bets on no, and otherwise 0."""
        left, right = logits.sign() * (logits.abs() > np.log(self.settings.odds))
        return left * (left * right < 0)

    def _answers(self, steps: Steps) -> np.ndarray:
        """Is the category in a given half? Did the real rise, or is it above a given mark?"""
        sizes = np.array(self.shape.sizes, int)
        split = np.searchsorted(self.asked, len(sizes))
        which, marks = self.asked[:split], self.marks[:split]
        stride = 1 + (marks * (sizes[which] - 1)).astype(int)
        halves = 2 * (steps.next_obs.categories[:, which] * stride % sizes[which]) >= sizes[which]
        which, marks = self.asked[split:] - len(sizes), self.marks[split:]
        level = self.moments.mean[which] + (8 * marks - 2) * self.moments.deviation[which]
        level = np.where(marks < 0.5, level, steps.obs.reals[:, which])
        return np.concatenate([halves, steps.next_obs.reals[:, which] > level], 1)
