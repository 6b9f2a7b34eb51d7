"""What a model is. Subclass `Model` to add one."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from agog.checkpoint import Stateful

Data = TypeVar("Data")


class Distribution(Protocol):
    """Predictions for a batch of outcomes."""

    def bits(self, outcomes: Any) -> np.ndarray:
        """Return the length of each outcome's code."""

    def sample(self, rng: np.random.Generator) -> Any:
        """Draw one outcome for each prediction."""


@dataclass(frozen=True)
class Categorical:
    """Predictions of one symbol each. `probabilities` is [..., symbols], and sums to 1."""

    probabilities: np.ndarray

    def bits(self, outcomes: np.ndarray) -> np.ndarray:
        return -np.log2(np.take_along_axis(self.probabilities, outcomes[..., None], -1)[..., 0])

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return (self.probabilities / rng.standard_exponential(self.probabilities.shape)).argmax(-1)


class Model(Stateful, Generic[Data]):
    """Predicts each outcome in some data from what came before it.

    A world model's data is `Steps`, and its outcomes are the next observations. A sequence is the
    case with no actions: its data is an array of symbols, which are also its outcomes.
    """

    def distribution(self, data: Data, state: Any = None) -> tuple[Distribution, Any]:
        """Return a prediction for each outcome, and the state after the last. Changes nothing.

        No prediction depends on its own outcome, or on a later one. `state` is what an earlier
        call returned, if this data follows on from that call's.
        """
        raise NotImplementedError

    def outcomes(self, data: Data) -> Any:
        """Return the part of `data` that is predicted."""
        return data

    def bits(self, data: Data) -> np.ndarray:
        """Return the length of each outcome's code, changing nothing.

        Override this where it costs less than the whole distribution.
        """
        return self.distribution(data)[0].bits(self.outcomes(data))

    def learn(self, data: Data) -> None:
        """Become better at predicting data like this."""
        raise NotImplementedError

    def snapshot(self) -> Self:
        """Return a model that predicts as this one does now, whatever either learns later."""
        return deepcopy(self)

    def size_bits(self) -> float:
        """Return the length of a code for what this model has learned."""
        raise NotImplementedError
