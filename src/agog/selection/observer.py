"""An observer: a model with a past, which says what it finds beautiful or interesting."""

import os
from typing import Any

import numpy as np

from agog import checkpoint
from agog.checkpoint import expect, reading
from agog.errors import AgogError
from agog.models.base import Model
from agog.models.byte import ByteModel
from agog.models.language import LanguageModel

VERSION = 1


class Observer:
    """Learns items, and judges new ones by their bits.

    Args:
        model: By default the embedded byte compressor, whose items are text, bytes, or arrays of
            whole numbers from 0 to 255. Or the name or folder of a Hugging Face causal language
            model, or any `Model`, whose items are its own kind of data.
    """

    def __init__(self, model: Model | str | os.PathLike | None = None) -> None:
        if isinstance(model, str | os.PathLike):
            model = LanguageModel(os.fspath(model))
        if not isinstance(model, Model | None):
            raise AgogError(f"model must be a Model or a language model's name, not {model!r}")
        self.model: Model = ByteModel() if model is None else model

    def learn(self, item: Any) -> None:
        """Take `item` in. Nothing else changes the observer."""
        self.model.learn(item)

    def beauty(self, item: Any) -> float:
        """Return minus the bits that `item` costs now."""
        return -float(self.model.bits(item).sum(dtype=np.float64))

    def interestingness(self, item: Any) -> float:
        """Return the bits that learning part of `item` saves on its other parts. Can be below 0."""
        before, after = self.trial(item)
        return float((before - after).sum(dtype=np.float64))

    def trial(self, item: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each outcome's bits before and after a trial update that did not see it.

        A model with a `trial` of its own learns from everything before each outcome. For any
        other, a snapshot learns the first half and is tested on the second.
        """
        if hasattr(self.model, "trial"):
            return self.model.trial(item)
        lesson, test = item[: len(item) // 2], item[len(item) // 2 :]
        pupil = self.model.snapshot()
        pupil.learn(lesson)
        first = self.model.bits(lesson)
        before = np.concatenate([first, self.model.bits(test)])
        return before, np.concatenate([first, pupil.bits(test)])

    def save(self, path: str | os.PathLike) -> None:
        """Write the observer to a file. The built-in models' files hold the text they learned."""
        state = {"model": type(self.model).__name__, "state": self.model.state()}
        checkpoint.save(path, "observer", VERSION, state)

    @classmethod
    def load(cls, path: str | os.PathLike, model: Model | None = None) -> "Observer":
        """Read what `save` wrote. For a model of your own, pass a freshly built one to fill."""
        saved = checkpoint.load(path, "observer", VERSION, {"model": str, "state": {}})
        kind, state = saved["model"], saved["state"]
        with reading(path):
            if model is None and kind == "LanguageModel":
                expect(state, {"name": str})
                model = LanguageModel(state["name"])
            model = ByteModel() if model is None else model
            if type(model).__name__ != kind:
                raise AgogError(f"{path} holds a {kind}: pass a freshly built one as `model`")
            model.restore(state)
        return cls(model)
