"""Runs a user's own `nn.Module` as PPO's network. docs/networks.md gives the protocol."""

import traceback
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.agents.ppo.network import PolicyNetwork
from agog.errors import AgogError
from agog.nets.observations import TensorView
from agog.spaces import Layout
from agog.spaces.components import Components

TRIAL_BATCH = 3


class OwnNetwork(PolicyNetwork):
    """Gives the module tensors, and packs its state, of whatever form, into one vector an env.

    The vector's first value says whether the rest holds a state yet.
    """

    columns: Tensor

    def __init__(self, kind: type[nn.Module], observations: Layout, actions: Layout) -> None:
        super().__init__(actions.shape)
        self.view, self.name = TensorView(observations), kind.__name__
        self.logit_count = sum(actions.shape.sizes) + actions.shape.reals
        # Which of the module's logits each padded one is.
        counted = self.exists.flatten().cumsum(0) - 1
        means = torch.arange(self.logit_count - actions.shape.reals, self.logit_count)
        self.register_buffer("columns", torch.cat([counted, means]), persistent=False)
        try:
            self.module: Any = kind(self.view.space, TensorView(actions).space)
            # Dropout would make the policy that learns another than the one that acted.
            self.module.eval()
            for layer in self.module.modules():
                if isinstance(layer, nn.RNNBase):  # cuDNN's have no gradient otherwise
                    layer.train(not layer.dropout)
            self.recurrent = hasattr(self.module, "initial_state")
            self._try_out(observations)
        except AgogError:
            raise
        except Exception as error:
            trace = "".join(traceback.format_exception(error, limit=-3)).rstrip()
            raise AgogError(
                f"the network {self.name} failed. It is built as {self.name}(observation_space, "
                f"action_space), and observations come as in {self.view.space}\n{trace}"
            ) from error

    def forward(
        self, inputs: Components, state: Tensor, restarted: Tensor
    ) -> tuple[Tensor, Tensor]:
        if not self.recurrent:
            return self._outputs(*self.module(self.view(inputs, state.device))), state
        envs, outputs = restarted.shape[1], []
        for time, fresh in enumerate(restarted):
            obs = self.view(inputs[time * envs : (time + 1) * envs], state.device)
            row, state = self.step(obs, state * ~fresh[:, None])
            outputs.append(row)
        return torch.cat(outputs), state

    def step(self, obs: Any, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step of a recurrent module."""
        initial = self.module.initial_state(state.shape[0])
        packed = torch.where(state[:, :1] > 0, state, self._packed(initial))[:, 1:]
        widths = [leaf.shape[1:].numel() for leaf in _leaves(initial)]
        logits, value, after = self.module(obs, _filled(initial, iter(packed.split(widths, 1))))
        return self._outputs(logits, value), self._packed(after)

    def adapt(self, inputs: Components, signal: np.ndarray, rewards: np.ndarray) -> None:
        if hasattr(self.module, "see_noise"):
            with torch.no_grad():
                self.module.see_noise(self.view.mask(~signal, self.columns.device))

    def _outputs(self, logits: Tensor, value: Tensor) -> Tensor:
        return torch.cat([logits[:, self.columns], value.reshape(-1, 1)], 1).float()

    def _packed(self, state: Any) -> Tensor:
        rows = [leaf.unsqueeze(-1).flatten(1).to(self.value_scale) for leaf in _leaves(state)]
        return torch.cat([torch.ones_like(rows[0][:, :1]), *rows], 1)

    def _try_out(self, observations: Layout) -> None:
        """Raise unless the module returns what PPO needs."""
        shape, batch = observations.shape, TRIAL_BATCH
        blank = Components(
            np.zeros((batch, len(shape.sizes)), np.int32),
            np.zeros((batch, shape.reals)),
            tuple(np.zeros((batch, *image), np.uint8) for image in shape.images),
        )
        state = [self.module.initial_state(batch)] if self.recurrent else []
        if state and {leaf.shape[:1] for leaf in _leaves(state)} != {(batch,)}:
            self._refuse("initial_state(batch) must give tensors with the batch first", state[0])
        got = self.module(self.view(blank, torch.device("cpu")), *state)
        if not (isinstance(got, tuple | list) and len(got) == 2 + len(state)):
            self._refuse(f"forward must return (logits, value{', state' * len(state)})", got)
        logits, value, *after = got
        if _shapes(logits) != [batch, self.logit_count]:
            self._refuse(
                f"the logits must be [batch, {self.logit_count}]: one for each option of each "
                "discrete action, then a mean for each continuous one",
                logits,
            )
        if _shapes(value) not in ([batch], [batch, 1]):
            self._refuse("the value must be [batch] or [batch, 1]", value)
        if not (logits.requires_grad and logits.isfinite().all() and value.isfinite().all()):
            raise AgogError(f"in the network {self.name}, the logits must be finite and trainable")
        if _shapes(after) != _shapes(state):
            self._refuse(f"the state must keep its first form, {_shapes(state[0])}", after[0])
        self.state_width = self._packed(state).shape[1] if state else 0

    def _refuse(self, rule: str, got: Any) -> None:
        raise AgogError(
            f"in the network {self.name}, {rule}. A batch of {TRIAL_BATCH} gave {_shapes(got)}"
        )


def _leaves(tree: Any) -> list[Tensor]:
    if isinstance(tree, Mapping):
        tree = [tree[key] for key in sorted(tree)]
    return [x for item in tree for x in _leaves(item)] if isinstance(tree, tuple | list) else [tree]


def _filled(like: Any, rows: Iterator[Tensor]) -> Any:
    """The inverse of `_leaves`, from flattened rows."""
    if isinstance(like, Mapping):
        return {key: _filled(like[key], rows) for key in sorted(like)}
    if isinstance(like, tuple | list):
        return getattr(like, "_make", type(like))([_filled(item, rows) for item in like])
    return next(rows).reshape(-1, *like.shape[1:]).to(like.dtype)


def _shapes(tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: _shapes(value) for key, value in tree.items()}
    if isinstance(tree, tuple | list):
        return tuple(map(_shapes, tree))
    return list(tree.shape) if isinstance(tree, Tensor) else type(tree).__name__
