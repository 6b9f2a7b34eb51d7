"""What the back ends share that step a whole batch in one call: chosen keys, and noise."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from agog.envs.chosen import Choice
from agog.envs.masks import KEY, flattened
from agog.envs.noise import Noise, make_noise
from agog.envs.serial import Infos
from agog.errors import AgogError


class BatchedEnvs(VectorEnv):
    """A next-step vector environment. A subclass steps the simulator, and `show`s what it gave.

    Attributes:
        idle_action: One that does nothing, which Discrete actions need for the noise `remote`.
    """

    autoreset_mode = AutoresetMode.NEXT_STEP
    idle_action: int | None = None

    def __init__(
        self,
        observations: spaces.Space,
        actions: spaces.Space,
        num_envs: int,
        keys: Sequence[str] | None,
        noise: str | None,
    ) -> None:
        self.num_envs, self.choice = num_envs, Choice(observations, keys)
        inputs = self.choice.space, actions, num_envs
        self.noise = Noise(*inputs) if noise is None else make_noise(noise, *inputs)
        self.single_observation_space = self.noise.observation_space
        self.single_action_space = self.noise.action_space
        if noise == "remote" and isinstance(actions, spaces.Discrete) and self.idle_action is None:
            raise AgogError(
                "the noise 'remote' holds one env still while the others step, which a vector "
                "environment cannot do. Give a Gymnasium id, a class or a factory of one env"
            )

    def executed(self, actions: Any) -> Any:
        """Return the actions for the simulator itself."""
        actions, idle = self.noise.act(actions), self.idle_action
        return actions if idle is None else np.where(self.noise.idle, idle, actions)

    def show(self, obs: Any, restarted: np.ndarray) -> Any:
        return self.noise.observe(self.choice.pick(obs), restarted)

    def told(self, infos: Infos) -> Mapping[str, list[Any]]:
        """Return `infos` with the agent's action masks. Call it after the noise has observed."""
        if type(self.noise) is Noise or KEY not in infos:
            return infos
        allow, masks = self.noise.allow, enumerate(infos[KEY])
        own = [None if mask is None else allow(env, flattened(mask)) for env, mask in masks]
        return ChainMap({KEY: own}, infos)  # type: ignore[arg-type]


class BatchInfos(Infos):
    """A vector environment's `info` of arrays, in which `_key` says which envs gave `key`."""

    def __init__(self, info: Mapping[str, Any], num_envs: int) -> None:
        self._info, self._num_envs = info, num_envs

    def __contains__(self, key: object) -> bool:
        marks = isinstance(key, str) and key.startswith("_") and key[1:] in self._info
        return key in self._info and not marks

    def __getitem__(self, key: str) -> list[Any]:
        values, count = self._info[key], self._num_envs
        if isinstance(values, Mapping):
            values = BatchInfos(values, count).rows()
        elif not hasattr(values, "__len__") or isinstance(values, str):
            values = [values] * count
        elif getattr(values, "ndim", 1) == 0 or len(values) != count:
            values = [values] * count  # it is about the whole batch
        elif getattr(values, "ndim", 0) == 1:
            values = values.tolist()
        if (given := self._info.get(f"_{key}")) is None:
            return list(values)
        return [value if gave else None for value, gave in zip(values, given, strict=True)]

    def __iter__(self) -> Any:
        return (key for key in self._info if key in self)

    def rows(self) -> list[dict[str, Any]]:
        """Each env's own `info`."""
        columns = dict(self)
        return [
            {key: values[env] for key, values in columns.items() if values[env] is not None}
            for env in range(self._num_envs)
        ]
