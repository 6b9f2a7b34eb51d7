"""A user's own vector environment, in any autoreset mode, shown as a next-step one."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv

from agog.envs.batched import BatchedEnvs, BatchInfos
from agog.envs.chosen import mark_picture
from agog.envs.faults import EnvError, blaming, close_quietly
from agog.envs.returns import Rows, from_reset, from_vector_step
from agog.envs.serial import Infos
from agog.envs.vector_masks import VectorMasks
from agog.recorder import autoreset_mode
from agog.transitions import map_leaves
from agog.util.finals import copy_finals

DRAIN_STEPS = 1000  # at most, in wait for a step at which no env ends


class GivenEnvs(BatchedEnvs):
    """Checks what a vector environment returns, as `SerialEnvs` does.

    Only a next-step one can let an env sit out a step. In the other modes that env plays the
    filler's action in a spare episode, and is then reset alone.

    Args:
        owned: Whether agog made it, and so should close it.
    """

    def __init__(
        self, inner: VectorEnv, keys: Sequence[str] | None, noise: str | None, owned: bool
    ) -> None:
        self.inner, self._owned, self._mode = inner, owned, autoreset_mode(inner)
        spaces = inner.single_observation_space, inner.single_action_space
        super().__init__(*spaces, inner.num_envs, keys, noise)
        self._rows, self._fresh = (Rows(self.choice.space, self.num_envs) for _ in range(2))
        self._ended = np.zeros(self.num_envs, bool)
        self._masks = VectorMasks(inner)
        if keys is not None:
            mark_picture(self.choice.space, self._first_obs)
        if self._mode is AutoresetMode.SAME_STEP:
            copy_finals(inner)
        if self._mode is not AutoresetMode.NEXT_STEP:
            self.reset()
            with blaming("the vector environment failed to reset one env"):
                self._restart(np.arange(self.num_envs) == 0)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, Any]:
        if seed is not None:
            self.noise.rng = np.random.default_rng([seed, 1])
        with blaming("the vector environment failed in reset"):
            self._drain()
            obs, info = from_reset(self.inner.reset(seed=seed, options=options))
            info = self._masks.told(obs, info)
            self._rows.put_all(self.choice.pick(obs))
        self._ended = np.zeros(self.num_envs, bool)
        obs = self.noise.observe(self._rows.batch, ~self._ended)
        return obs, self.told(BatchInfos(info, self.num_envs))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Any]:
        fillers, self._actions = self._ended, map_leaves(np.array, self.executed(actions))
        with blaming("the vector environment failed in step"):
            if self._mode is not AutoresetMode.NEXT_STEP:
                self._actions = self._masks.legal(self._actions, fillers)
            result = self.inner.step(self._actions)
            obs, reward, terminated, truncated, info = from_vector_step(result, self.num_envs)
            self._rows.put_all(self.choice.pick(obs))
            over = (terminated | truncated) & (self._mode is not AutoresetMode.SAME_STEP)
            info = self._masks.told(obs, info, over)
            reward[fillers] = terminated[fillers] = truncated[fillers] = 0
            self._ended = terminated | truncated
            infos: Infos = BatchInfos(info, self.num_envs)
            if self._mode is not AutoresetMode.NEXT_STEP and (fillers | self._ended).any():
                infos = self._as_next_step(info, fillers)
        obs = self.noise.observe(self._rows.batch, fillers)
        return obs, reward, terminated, truncated, self.told(infos)

    def close_extras(self, **_: Any) -> None:
        if self._owned:
            close_quietly(self.inner, "the vector environment")
        else:
            with suppress(Exception):  # for its next user; it may be broken by now
                self._drain()

    def _drain(self) -> None:
        """In an AsyncVectorEnv without shared memory, a pending autoreset outlives a reset."""
        unshared = not getattr(self.inner.unwrapped, "shared_memory", True)
        for _step in range(
            DRAIN_STEPS if unshared and self._mode is AutoresetMode.NEXT_STEP else 0
        ):
            if not self._ended.any():
                break
            actions = self._masks.legal(self._actions, ~self._ended)
            obs, _, terminated, truncated, info = self.inner.step(actions)
            self._ended = terminated | truncated
            self._masks.told(obs, info, self._ended)

    def _as_next_step(self, info: Mapping[str, Any], fillers: np.ndarray) -> Infos:
        infos = BatchInfos(info, self.num_envs).rows()
        same_step = self._mode is AutoresetMode.SAME_STEP
        if (resets := fillers if same_step else fillers | self._ended).any():
            firsts = self._restart(resets)
            self._rows.take(self._fresh, fillers)
            for env in np.flatnonzero(fillers).tolist():
                infos[env] = firsts[env]
        for env in np.flatnonzero(self._ended & same_step).tolist():
            if "final_obs" not in infos[env]:
                raise EnvError(f"env {env} ended, but info['final_obs'] does not say where")
            self._rows.put(env, self.choice.pick(infos[env].pop("final_obs")))
            infos[env] = infos[env].get("final_info", infos[env])
        return Infos(list(infos))

    def _restart(self, envs: np.ndarray) -> list[dict[str, Any]]:
        """Reset these envs alone, into `_fresh`. Returns each env's `info`."""
        obs, info = from_reset(self.inner.reset(options={"reset_mask": envs.copy()}))
        info = self._masks.told(obs, info, rows=envs)
        self._fresh.put_all(self.choice.pick(obs))
        before, after = (
            map_leaves(lambda rows: rows[~envs], each.batch) for each in (self._rows, self._fresh)
        )
        if not data_equivalence(before, after, exact=True):
            raise EnvError(
                "reset(options={'reset_mask': mask}) changed envs outside the mask. Honour the "
                "mask, or use AutoresetMode.NEXT_STEP"
            )
        return BatchInfos(info, self.num_envs).rows()

    def _first_obs(self) -> Any:
        self.reset(seed=0)
        return map_leaves(lambda rows: rows[0], self._rows.batch)
