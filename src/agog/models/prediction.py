"""A network's prediction of the next observation: a softmax or a logistic for each component."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from agog.checkpoint import Stateful
from agog.encoders.dense import Dense
from agog.nets.hardware import Mirror
from agog.spaces.components import Components, Shape
from agog.transitions import to_numpy
from agog.util.placement import placed
from agog.util.stats import CLIP, RunningMoments

CELLS_PER_DEVIATION = 256  # reals are coded to this precision
ESCAPE_BITS = 48  # a real far from its prediction is written out in full
LOG_SCALE_LIMIT = 4.0


@dataclass(frozen=True)
class Prediction:
    """Predictions for a flat batch. Reals are held in `units`, as distances from `base`.

    Off the CPU, its arrays are tensors too.

    Attributes:
        logs: For each group of equally sized categories, log probabilities, [batch, size, count].
        columns: The components in each group.
        cell: The quantisation step of each real.
    """

    logs: list[Tensor]
    columns: list[np.ndarray]
    means: Tensor
    scales: Tensor
    base: np.ndarray
    units: np.ndarray
    cell: Tensor

    def nats(self, outcomes: Components) -> Tensor:
        """Each component's code length, [batch, component]: the groups', then the reals'."""
        parts = [-logs.gather(1, index)[:, 0] for logs, index in self._indexed(outcomes)]
        if self.means.shape[1]:
            score = (self._distances(outcomes) - self.means) / self.scales
            half = self.cell / (2 * self.scales)
            inside = nn.functional.logsigmoid(score + half) + nn.functional.logsigmoid(half - score)
            inside = inside + torch.log(-torch.expm1(-2 * half))
            parts.append(-torch.logaddexp(inside, inside.new_full((), -ESCAPE_BITS * math.log(2))))
        return torch.cat(parts, 1)

    def bits(self, outcomes: Components) -> np.ndarray:
        return self.nats(outcomes).detach().sum(1).double().cpu().numpy() / math.log(2)

    def errors(self, outcomes: Components) -> Tensor:
        """Each component's squared error, ordered as in `nats`. Categories count as one-hot."""
        parts = []
        for logs, index in self._indexed(outcomes):
            chances = logs.exp()
            parts.append(chances.square().sum(1) + 1 - 2 * chances.gather(1, index)[:, 0])
        parts.append((self._distances(outcomes) - self.means).square())
        return torch.cat(parts, 1).clamp(0, 100)

    def expected(self) -> Tensor:
        """Every probability and mean, side by side."""
        return torch.cat([*(logs.exp().flatten(1) for logs in self.logs), self.means], 1)

    def sample(self, rng: np.random.Generator) -> Components:
        categories = np.empty((len(self.base), sum(map(len, self.columns))), np.int32)
        for logs, columns in zip(self.logs, self.columns, strict=True):
            noisy = to_numpy(logs) + rng.gumbel(size=logs.shape)
            categories[:, to_numpy(columns)] = noisy.argmax(1)
        means, scales, base, units = map(to_numpy, (self.means, self.scales, self.base, self.units))
        return Components(categories, base + rng.logistic(means, scales) * units)

    def _indexed(self, outcomes: Components) -> list[tuple[Tensor, Tensor]]:
        return list(zip(self.logs, _indices(outcomes, self.columns, self.cell.device), strict=True))

    def _distances(self, outcomes: Components) -> Tensor:
        distances = (placed(outcomes.reals, self.means.device) - self.base) / self.units
        return torch.as_tensor(distances.clip(-1e6, 1e6), dtype=self.means.dtype)


class Reader(Stateful):
    """Turns a network's `width` outputs into a Prediction.

    Each category has one more output than it has values, which favours the value that it had.
    """

    saved = ("values", "changes")

    def __init__(self, shape: Shape) -> None:
        sizes = np.array(shape.sizes, int)
        self.sizes = sorted(set(shape.sizes))
        self.columns = [np.flatnonzero(sizes == size) for size in self.sizes]
        self.widths = [
            part * len(columns)
            for size, columns in zip(self.sizes, self.columns, strict=True)
            for part in (size, 1)
        ] + [shape.reals] * 2
        self.width = sum(self.widths)
        self.values, self.changes = RunningMoments(shape.reals), RunningMoments(shape.reals)
        self.frame_mirror, self.column_mirrors = Mirror(), [Mirror() for _ in self.columns]

    def adapt(self, obs: Components, next_obs: Components) -> None:
        """Fit the reals' units, and so their quantisation step, to a flat batch."""
        self.values.update(next_obs.reals)
        self.changes.update(next_obs.reals - obs.reals)

    def read(self, outputs: Tensor, obs: Components) -> Prediction:
        *groups, means, log_scales = outputs.split(self.widths, 1)
        logs, device = [], outputs.device
        columns = [m(c, device) for m, c in zip(self.column_mirrors, self.columns, strict=True)]
        for group, index in enumerate(_indices(obs, columns, device)):
            logits = groups[2 * group].unflatten(1, (self.sizes[group], -1))
            logs.append(logits.scatter_add(1, index, groups[2 * group + 1][:, None]).log_softmax(1))
        frame = np.array([*self._frame(), self.values.deviation / CELLS_PER_DEVIATION])
        follows, shift, units, step = self.frame_mirror(frame, device)
        base = follows * placed(obs.reals, device) + shift
        # At first a logistic of this scale has the deviation of the data.
        scales = (LOG_SCALE_LIMIT * torch.tanh((log_scales - 0.6) / LOG_SCALE_LIMIT)).exp()
        cell = torch.as_tensor(step / units, dtype=outputs.dtype)
        return Prediction(logs, columns, means, scales, base, units, cell)

    def imagine(self, outputs: Tensor, seen: Tensor, dense: Dense) -> Tensor:
        """Return the expected next observation, encoded like `seen`, with gradients to both."""
        *groups, means, _ = outputs.split(self.widths, 1)
        imagined, first_real = torch.empty_like(seen), int(dense.offsets[-1])
        for group, (size, columns) in enumerate(zip(self.sizes, self.columns, strict=True)):
            places = torch.as_tensor(dense.offsets[columns] + np.arange(size)[:, None])
            logits = groups[2 * group].unflatten(1, (size, -1))
            logits = logits + groups[2 * group + 1][:, None] * seen[:, places]
            imagined[:, places] = logits.softmax(1)
        follows, shift, units = self._frame()
        mean, deviation = dense.moments.mean, dense.moments.deviation
        terms = [follows, units / deviation, (follows * mean + shift - mean) / deviation]
        kept, gain, offset = seen.new_tensor(np.array(terms))
        reals = kept * seen[:, first_real:] + gain * means + offset
        imagined[:, first_real:] = reals.clamp(-CLIP, CLIP)
        return imagined

    def _frame(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A real is predicted from its last value if it moves less than it varies."""
        values, changes = self.values, self.changes
        follows = changes.deviation < values.deviation
        units = changes.deviation.clip(values.deviation / CELLS_PER_DEVIATION, values.deviation)
        return follows, np.where(follows, changes.mean, values.mean), units


def _indices(batch: Components, columns: list[np.ndarray], device: torch.device) -> list[Tensor]:
    categories = placed(batch.categories, device)
    return [torch.as_tensor(categories[:, None, group], dtype=torch.long) for group in columns]
