"""A user's own encoder, as the first layer of a reward's network."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.errors import AgogError
from agog.nets import InputEncoder
from agog.nets.batches import usual_size
from agog.nets.linear import Linear
from agog.nets.observations import TensorView
from agog.settings import resolve
from agog.spaces import Layout
from agog.spaces.components import Components, Shape
from agog.util.sizing import sample_rows

CHUNK = 512  # rows at a time, or fewer of large observations
TRIALS = 1, 3  # the sizes of the batches with which an encoder is checked


class CustomEncoder:
    """The class that the user gave, of which a reward builds as many as it needs.

    Attributes:
        used: Whether any was built.
    """

    def __init__(self, kind: Any, layout: Layout) -> None:
        if isinstance(kind, str) and ":" in kind:
            kind = resolve("encoder", kind, {}, nn.Module)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            given = f"an instance of {type(kind).__name__}" if callable(kind) else repr(kind)
            raise AgogError(
                "encoder must be a subclass of torch.nn.Module, or 'module:Class', "
                f"not {kind if isinstance(kind, type) else given}"
            )
        self.kind, self.view, self.used = kind, TensorView(layout), False

    def build(self) -> tuple[nn.Module, int]:
        """Return a new, checked encoder, and how many features it gives."""
        name, space, self.used = self.kind.__qualname__, self.view.space, True
        doing = f"be built as {name}(observation_space)"
        try:
            # It stays in this mode: a step's pay may not depend on its batch, or on dropout.
            module = self.kind(space).cpu().eval()
            doing = "take a batch of observations"
            with torch.no_grad():
                outputs = [module(self._zeros(rows)) for rows in TRIALS]
        except Exception as error:  # a user's class may do anything
            cause = f"{type(error).__name__}: {error}"
            raise AgogError(f"the encoder {name} cannot {doing} ({space}). {cause}") from error
        for rows, output in zip(TRIALS, outputs, strict=True):
            if not (isinstance(output, Tensor) and output.is_floating_point()):
                found = output.dtype if isinstance(output, Tensor) else type(output).__name__
            elif output.shape != (rows, *outputs[0].shape[1:2]) or not output[0].ndim:
                found = f"the shape {list(output.shape)}"
            elif not (output.numel() and output.isfinite().all()):
                found = "NaN or infinity" if output.numel() else "no features"
            else:
                continue
            raise AgogError(
                f"the encoder {name} must return floats of shape [batch, features], "
                f"but for a batch of {rows} it returned {found}"
            )
        return module, outputs[0].shape[1]

    def _zeros(self, rows: int) -> Any:
        """Or, for a real that cannot be 0, its nearest bound."""
        shape = self.view.layout.shape
        batch = Components(
            np.zeros((rows, len(shape.sizes)), np.int32),
            np.zeros((rows, shape.reals)).clip(*self.view.layout.bounds),
            tuple(np.zeros((rows, *image), np.uint8) for image in shape.images),
        )
        return self.view(batch, torch.device("cpu"))


class CustomInput(InputEncoder):
    """Maps a user's features to [batch, width], as the base class maps components.

    Components that follow the observation's, such as an action, are left to the base class.
    """

    def __init__(self, shape: Shape, width: int, encoder: CustomEncoder) -> None:
        self.view, own = encoder.view, encoder.view.layout.shape
        self.categories_end, self.reals_end = len(own.sizes), own.reals
        super().__init__(Shape(shape.sizes[len(own.sizes) :], shape.reals - own.reals), width)
        self.encoder, features = encoder.build()
        self.projection = Linear(features, width, bias=False)
        self.chunk = 2 ** int(np.log2(sample_rows(own.width + own.pixels, CHUNK)))  # a usual size

    def adapt(self, batch: Components) -> None:
        super().adapt(self._split(batch)[1])

    def forward(self, batch: Components, input_scale: np.ndarray | None = None) -> Tensor:
        """It takes no `input_scale`: blank the noise instead."""
        observations, rest = self._split(batch)
        starts = range(0, len(batch), self.chunk)
        none = self.bias.new_zeros(0, self.projection.in_features)
        # A user's network was not written for bfloat16, which blurs small steps between reals.
        with torch.autocast(self.bias.device.type, enabled=False):
            chunks = [self._features(observations[at : at + self.chunk]) for at in starts]
            return self.projection.added_to(super().forward(rest), torch.cat([none, *chunks]))

    def _features(self, batch: Components) -> Tensor:
        device, rows = self.bias.device, len(batch)
        if device.type == "cpu" and usual_size(rows) > rows:
            batch = batch[np.arange(usual_size(rows)) % rows]
        features = self.encoder(self.view(batch, device))[:rows].float()
        if not torch.is_grad_enabled() and not features.isfinite().all():
            name = type(self.encoder).__qualname__
            raise AgogError(f"the encoder {name} returned NaN or infinity")
        return features

    def _split(self, batch: Components) -> tuple[Components, Components]:
        categories, reals = self.categories_end, self.reals_end
        return (
            Components(batch.categories[:, :categories], batch.reals[:, :reals], batch.images),
            Components(batch.categories[:, categories:], batch.reals[:, reals:]),
        )


def input_layer(shape: Shape, width: int, encoder: CustomEncoder | None) -> InputEncoder:
    """The user's encoder if there is one, or else agog's own."""
    return InputEncoder(shape, width) if encoder is None else CustomInput(shape, width, encoder)
