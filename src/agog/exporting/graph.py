"""One step of a policy as a pure function of tensors: observation and state in, action out."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agog.agents.ppo.actor import PLAYING_TEMPERATURE, Actor
from agog.engine.units import NOTHING
from agog.envs import masks
from agog.exporting.observations import joined, pooled, split
from agog.spaces import Part


class Port(NamedTuple):
    """An input or an output. Its shape is without the batch axis."""

    name: str
    dtype: str
    shape: tuple[int, ...]


class Graph(nn.Module):
    """Does what `Actor` does, with its network. It takes and returns dicts of batches, by name.

    Attributes:
        names: The name of each port that is not a part of the observation or action, by its role.
    """

    def __init__(self, actor: Actor, sample: bool) -> None:
        super().__init__()
        self.actor, self.network = actor, actor.network
        self.inputs = [_port(part, _key(part)) for part in actor.observations.parts]
        self.outputs: list[Port] = []
        self.names: dict[str, str] = {}
        for part in actor.actions.parts:
            self.outputs.append(_port(part, self._unused(f"action.{part.name}".rstrip("."))))

        # The state: last discrete actions, last continuous ones, rewards, and the network's own.
        past = actor.inputs
        pasts: Any = [] if past is None else [past.discrete, past.continuous, past.rewards]
        self.widths = [*([each[0].size for each in pasts] or [0] * 3), actor.network.state_width]
        if sum(self.widths):
            self._add(self.inputs, "policy_state", "float32", sum(self.widths))
            self._add(self.outputs, "next_policy_state", "float32", sum(self.widths))
        if actor.needs_reward:
            self._add(self.inputs, "last_reward", "float32")
        options = sum(actor.actions.shape.sizes)
        shown = {port.name: np.prod(port.shape) for port in self.inputs}
        if actor.needs_mask and shown.get(masks.KEY) == options:
            self.names[masks.KEY] = masks.KEY
        elif actor.needs_mask:
            self._add(self.inputs, masks.KEY, "bool", options)
        if sample:
            self._add(self.inputs, "noise", "float32", sum(actor.network.output_widths[:2]))

    def forward(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        actor, roles = self.actor, {role: given.get(name) for role, name in self.names.items()}
        arrays = [given[port.name] for port in self.inputs[: len(actor.observations.parts)]]
        obs, batch = split(actor.observations, arrays), arrays[0].shape[0]
        state: Any = roles.get("policy_state", torch.zeros(batch, 0))
        discrete, continuous, rewards, memory = state.split(self.widths, 1)
        if (reward := roles.get("last_reward")) is not None:
            # In the state, a flag for "not the first step" holds the newest reward's place.
            newest = self._in_unit(reward.double()[:, None]) * rewards[:, :1]
            rewards = joined([newest, rewards[:, 1:]], batch, torch.float64)
        if actor.inputs is not None:
            obs = pooled(obs, actor.inputs.pixels)
            obs.categories = joined([obs.categories, discrete], batch, torch.long)
            obs.reals = joined([obs.reals, continuous, rewards], batch, torch.float64)

        outputs, memory = self.network(obs, memory, torch.zeros(1, batch, dtype=torch.bool))
        choices, reals = self._draw(outputs, roles.get(masks.KEY), roles.get("noise"))

        results = self._action(choices, reals)
        if sum(self.widths):
            newest_and_past = [
                (choices + 1, discrete),
                (reals, continuous),
                (torch.ones(batch, 1), rewards),
            ]
            shifted = [
                joined(pair, batch, torch.float32)[:, : pair[1].shape[1]]
                for pair in newest_and_past
            ]
            results.append(joined([*shifted, memory], batch, torch.float32))
        return {port.name: values for port, values in zip(self.outputs, results, strict=True)}

    def _in_unit(self, reward: Tensor) -> Tensor:
        size = self.actor.unit.size
        return reward / size if size else reward.sign() * (reward.abs() > NOTHING)

    def _draw(
        self, outputs: Tensor, mask: Tensor | None, noise: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the choices as digits, and the continuous actions in their bounds."""
        network, decoder = self.network, self.actor.decoder
        count = network.exists.numel()
        scores, reals = outputs[:, :count], outputs[:, count:-1].double()
        if noise is not None and count:
            scores = scores - PLAYING_TEMPERATURE * exponential(noise[:, :count]).log()
        if noise is not None and reals.shape[1]:
            reals = reals + PLAYING_TEMPERATURE * network.log_deviation.exp() * noise[:, count:]
        if reals.shape[1]:
            reals = torch.tensor(decoder.centre) + torch.tensor(decoder.reach) * reals
            reals = reals.maximum(torch.tensor(decoder.low)).minimum(torch.tensor(decoder.high))
        if not count:
            return scores.long(), reals
        return self._best(scores.unflatten(1, network.exists.shape[1:]), mask), reals

    def _best(self, scores: Tensor, mask: Tensor | None) -> Tensor:
        """The allowed option with the best score in each choice, as `Digits.allowed` has it."""
        digits, exists = self.actor.digits, self.network.exists
        if mask is None:
            return _argmax(scores, exists)
        flags, offsets = mask.float().flatten(1), digits.offsets.tolist()
        # The columns of digits mean nothing, and their choices are made again below.
        firsts = np.pad(offsets[:-1], (0, len(digits.split)))[:, None]
        columns = np.minimum(firsts + np.arange(exists.shape[2]), offsets[-1] - 1)
        best = _argmax(scores, (flags[:, torch.tensor(columns)] > 0) & exists)
        if not len(digits.split):
            return best
        picks, split_choices = list(best.unbind(1)), zip(digits.split, digits.bases, strict=True)
        for low, (at, base) in enumerate(np.array([*split_choices]).tolist(), len(offsets) - 1):
            options = flags[:, offsets[at] : offsets[at + 1]]
            table = nn.functional.pad(options, (0, -options.shape[1] % base))
            table = table.unflatten(1, (-1, base))
            picks[at] = _argmax(scores[:, at, : table.shape[1]], table.amax(2) > 0)
            row = table.gather(1, picks[at][:, None, None].expand(-1, 1, base))[:, 0]
            picks[low] = _argmax(scores[:, low, :base], row > 0)
        return torch.stack(picks, 1)

    def _action(self, choices: Tensor, reals: Tensor) -> list[Tensor]:
        """`Digits.read`, then `Layout.join`."""
        digits = self.actor.digits
        if count := len(digits.split):
            at, low = torch.tensor(digits.split), choices[:, -count:]
            whole = (choices[:, at] * torch.tensor(digits.bases) + low) % torch.tensor(digits.sizes)
            choices = choices[:, :-count].index_copy(1, at, whole)
        left, arrays = {"categories": choices, "reals": reals}, []
        for part in self.actor.actions.parts:
            values, left[part.kind] = left[part.kind].tensor_split([len(part.low)], 1)
            values = values + torch.tensor(part.low) if part.kind == "categories" else values
            arrays.append(values.reshape(-1, *part.shape).to(getattr(torch, part.dtype)))
        return arrays

    def _add(self, ports: list[Port], role: str, dtype: str, *shape: int) -> None:
        self.names[role] = self._unused(role)
        ports.append(Port(self.names[role], dtype, shape))

    def _unused(self, name: str) -> str:
        """The observation's keys come first."""
        taken = any(port.name == name for port in self.inputs + self.outputs)
        return self._unused(f"{name}_") if taken else name


def exponential(normal: Tensor) -> Tensor:
    """Turn standard normal draws into standard exponential ones. Zeros favour no option."""
    return -((1 + (normal / 2**0.5).erf()) / 2).clamp(1e-7, 1 - 1e-7).log()


def _argmax(scores: Tensor, allowed: Tensor) -> Tensor:
    return torch.where(allowed, scores, -torch.inf).argmax(-1)


def _key(part: Part) -> str:
    in_dict = part.path and isinstance(part.path[0], str)
    return part.name if in_dict else f"obs.{part.name}".rstrip(".")


def _port(part: Part, name: str) -> Port:
    return Port(name, part.dtype, tuple(map(int, part.shape)))
