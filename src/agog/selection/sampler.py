"""A sampler for PyTorch's DataLoader that follows the model's learning progress."""

import warnings
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import Sampler

from agog.checkpoint import Array, Stateful, check_version, confirm, expect, reading
from agog.errors import AgogError
from agog.selection.progress import SourceProgress
from agog.settings import checked
from agog.transitions import to_numpy

VERSION = 1
ROUND = 256  # the fewest examples drawn before progress is looked at again


class CuriousSampler(Sampler[int], Stateful):
    """Draws more often from the sources, or single examples, whose loss is still falling.

    After each batch, pass its losses to `update`. Under `torch.distributed`, build the same sampler
    on every rank: each yields its own part of one shared plan.

    Args:
        data: The data set, or its length.
        sources: Each example's source, as numbers or names. Without it, each is its own source.
        num_samples: The examples in an epoch, over all ranks. By default, the data set's length.
        seed: Seeds the draws.
    """

    saved = ("progress", "rng", "order", "cursors", "credit", "plan", "scored", "drawn")

    def __init__(
        self, data: Any, sources: Any = None, num_samples: int | None = None, seed: int = 0
    ) -> None:
        length = len(data) if hasattr(data, "__len__") else data
        length = checked("the data set's length", length, int, low=1)
        labels = np.arange(length) if sources is None else to_numpy(sources)
        if labels.shape != (length,):
            raise AgogError(f"sources must name one for each of {length} examples: {labels.shape}")
        self.names, self.source, self.sizes = np.unique(
            labels, return_inverse=True, return_counts=True
        )
        self.starts = np.cumsum(self.sizes) - self.sizes
        shared = dist.is_available() and dist.is_initialized()
        self.rank, self.ranks = (dist.get_rank(), dist.get_world_size()) if shared else (0, 1)
        wanted = checked("num_samples", length if num_samples is None else num_samples, int, low=1)
        self.epoch = self._whole(wanted)

        self.progress = SourceProgress(self.sizes)
        self.rng = np.random.default_rng(checked("seed", seed, int))
        self.order = np.lexsort((self.rng.random(length), self.source))
        self.cursors = np.zeros(len(self.sizes), np.int64)
        self.credit = self.rng.random(len(self.sizes))  # towards each source's next draw
        self.plan = np.zeros(0, np.int64)  # drawn, and not yet counted in `progress`
        self.scored = 0  # how many of the plan have their losses
        self.drawn = 0  # in this epoch
        self._losses: list[np.ndarray] = []
        self._handed = 0  # how many of the plan have been yielded
        self._resuming = False

    def __len__(self) -> int:
        return self.epoch // self.ranks

    def __iter__(self) -> Iterator[int]:
        finished = self.drawn == self.epoch and self.scored == len(self.plan)
        if finished or not self._resuming:
            if self.drawn == self.epoch and not (self.scored or self.progress.seen):
                warnings.warn("without `update(losses)`, sampling stays uniform", stacklevel=2)
            self.plan, self.drawn = self.plan[: self.scored], 0
        self._resuming, self._handed = False, self.scored
        while self._handed < len(self.plan) or self.drawn < self.epoch:
            if self._handed == len(self.plan):
                self._draw_round()
            for index in self.plan[self._handed + self.rank :: self.ranks].tolist():
                self._handed += self.ranks
                yield index

    def update(self, losses: Any) -> None:
        """Take the loss of each example in the next batch, measured before training on it."""
        mine = torch.as_tensor(losses).detach()
        if mine.ndim != 1:
            raise AgogError(
                'update needs one loss for each example (reduction="none"), '
                f"not the shape {tuple(mine.shape)}"
            )
        if self.ranks > 1:
            everyone = [torch.empty(len(mine), device=mine.device) for _ in range(self.ranks)]
            dist.all_gather(everyone, mine.float().contiguous())
            mine = torch.stack(everyone, 1).flatten()
        values = to_numpy(mine).astype(np.float64)
        if self.scored + len(values) > self._handed:
            raise AgogError("update was given more losses than the sampler has yielded examples")
        self._losses.append(values)
        self.scored += len(values)

    def shares(self) -> dict[Any, float]:
        """Return the share of the draws that each source, or example, gets now."""
        return dict(zip(self.names.tolist(), self.progress.shares().tolist(), strict=True))

    def state_dict(self) -> dict[str, Any]:
        """Return tensors and numbers, which `torch.save` can store beside the model."""
        losses = np.concatenate([np.zeros(0), *self._losses])
        state = {**self.state(), "losses": losses, "sizes": self.sizes}
        state |= {"version": VERSION, "epoch": self.epoch, "ranks": self.ranks}
        return _converted(state, np.ndarray, torch.tensor)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore what `state_dict` returned. The next loop starts after the last `update`."""
        state, twin = _converted(state, torch.Tensor, to_numpy), deepcopy(self)
        with reading("this sampler's state"):
            check_version(state["version"], VERSION, "this sampler's state")
            same = np.array_equal(state["sizes"], self.sizes)
            if not same or (state["epoch"], state["ranks"]) != (self.epoch, self.ranks):
                raise AgogError(
                    "this state is of a sampler with other sources, epoch length or ranks"
                )
            twin.restore(state)
            expect(state, {"losses": Array(np.float64, twin.scored)})
            sound = twin.scored <= len(twin.plan) and np.abs(twin.credit).max() <= self.epoch + len(
                self.order
            )
            confirm(sound, "has counts that do not fit")
        vars(self).update(vars(twin))
        self._losses, self._handed, self._resuming = [state["losses"].copy()], self.scored, True

    def saved_forms(self) -> dict[str, Any]:
        last = len(self.order) - 1
        return {
            "order": Array(np.int64, len(self.order), high=last),
            "cursors": Array(np.int64, len(self.sizes), high=self.sizes - 1),
            "plan": Array(np.int64, None, high=last),
            "drawn": range(self.epoch + 1),
        }

    def _whole(self, count: int) -> int:
        """Round up, so that every rank gets as many examples."""
        return count + -count % self.ranks

    def _draw_round(self) -> None:
        if self.scored:
            self.progress.add(self.source[self.plan[: self.scored]], np.concatenate(self._losses))
        count = min(self._whole(max(ROUND, len(self.sizes))), self.epoch - self.drawn)
        examples = self._examples(self._allot(count))
        self._handed -= self.scored
        self.plan = np.concatenate([self.plan[self.scored :], self.rng.permutation(examples)])
        self.scored, self._losses, self.drawn = 0, [], self.drawn + count

    def _allot(self, count: int) -> np.ndarray:
        """Share out draws. What rounding owes a source is carried over, so none is starved."""
        self.credit += count * self.progress.shares()
        draws = np.maximum(self.credit - 1, 0).astype(np.int64)
        while (left := min(count - draws.sum(), len(draws))) != 0:
            owed = np.where(
                (draws > 0) | (left > 0), (self.credit - draws) * np.sign(left), -np.inf
            )
            most = min(abs(left), np.isfinite(owed).sum())
            draws[np.argpartition(-owed, most - 1)[:most]] += np.sign(left)
        self.credit -= draws
        return draws

    def _examples(self, draws: np.ndarray) -> np.ndarray:
        """Go through each source in a shuffled order, and shuffle it again after each pass."""
        sources = np.repeat(np.arange(len(draws)), draws)
        places = np.arange(len(sources)) + (self.cursors - np.cumsum(draws) + draws)[sources]
        examples = self.order[self.starts[sources] + places % self.sizes[sources]]
        passes, self.cursors = np.divmod(self.cursors + draws, self.sizes)
        for source in np.flatnonzero((passes > 0) & (self.sizes > 1)):
            begin = self.starts[source]
            self.rng.shuffle(self.order[begin + self.cursors[source] : begin + self.sizes[source]])
        return examples


def _converted(state: Any, kind: type, convert: Any) -> Any:
    if isinstance(state, Mapping):
        return {key: _converted(value, kind, convert) for key, value in state.items()}
    return convert(state) if isinstance(state, kind) else state
