"""Finds the action masks of a user's own vector environment."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from agog.envs.batched import BatchInfos
from agog.envs.faults import EnvError
from agog.envs.masks import KEY, METHOD, ActionMasks, flattened, shows_mask
from agog.envs.serial import each_action
from agog.spaces import Layout


class VectorMasks:
    """Reads them from `action_masks()`, its own or its envs', or the observation, or `info`."""

    def __init__(self, envs: VectorEnv) -> None:
        self.envs, self._latest = envs, np.full(envs.num_envs, None)
        self._shown = shows_mask(envs.single_observation_space)
        owner: Any = envs
        while not hasattr(owner, METHOD) and hasattr(owner, "env"):
            owner = owner.env
        self._ask, self._inner = getattr(owner, METHOD, None), owner
        self._calls = hasattr(owner, "call") and all(owner.call("has_wrapper_attr", METHOD))

    def told(
        self, obs: Any, info: Mapping[str, Any], over: Any = False, rows: Any = ...
    ) -> Mapping[str, Any]:
        """Return `info` with the masks in it.

        Envs that are `over` are not asked, if that can be helped. `info` is only about `rows`.
        """
        count = self.envs.num_envs
        if self._ask or self._calls or self._shown:
            found = self._found(obs, np.broadcast_to(over, count))
            masks = [None if mask is None else flattened(mask) for mask in found]
            info = {**info, KEY: masks, f"_{KEY}": np.ones(count, bool)}
        if KEY in info:
            self._latest[rows] = np.fromiter(BatchInfos(info, count)[KEY], object)[rows]
        return info

    def legal(self, actions: Any, rows: np.ndarray) -> Any:
        """Mend the actions of these `rows`, which no agent chose but their envs will take."""
        if all(mask is None for mask in self._latest[rows]):
            return actions
        masks = ActionMasks(layout := Layout.of_actions(self.envs.single_action_space))
        with suppress(EnvError):  # a bad mask is for those who use masks to name
            mask = masks.read({KEY: self._latest}, ~rows)
            return layout.join(masks.legal(layout.split(actions, rows.shape), mask))
        return actions

    def _found(self, obs: Any, over: np.ndarray) -> list[Any]:
        if self._calls and not self._ask:
            if not hasattr(self._inner, "envs"):
                return list(self._inner.call(METHOD))
            pairs = zip(self._inner.envs, over, strict=True)
            return [None if ended else env.get_wrapper_attr(METHOD)() for env, ended in pairs]
        batch = self._ask() if self._ask else obs[KEY]
        of_parts = isinstance(batch, tuple) and np.ndim(batch[0]) > 1  # as a Tuple space is batched
        masks = each_action(batch) if of_parts or isinstance(batch, dict) else list(batch)
        if len(masks) != len(over):
            raise EnvError(f"it gave {len(masks)} action masks for {len(over)} envs")
        return masks
