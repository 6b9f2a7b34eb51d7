"""Turns a vector environment's steps into Transitions. Only this file knows about autoreset."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from agog.errors import AgogError, choose
from agog.transitions import Transitions, arranged, map_leaves, to_numpy
from agog.util.finals import ReuseWatch, copy_finals

_MODES = {mode.name.lower(): mode for mode in AutoresetMode}


def is_envpool(inner: Any) -> bool:
    """Whether an unwrapped environment is one of envpool's."""
    return hasattr(inner, "all_env_ids")


def idle_rows(envs: Any, done: np.ndarray) -> np.ndarray:
    """The rows of a next-step vector environment whose next action will be ignored.

    Those are the ones that are `done`, unless it names more in an attribute `idle_rows`.
    """
    idle = getattr(envs, "idle_rows", None)
    return done if idle is None else idle | done


def autoreset_mode(envs: Any) -> AutoresetMode:
    """Read a vector environment's autoreset mode, or raise if it does not declare one."""
    inner = getattr(envs, "unwrapped", envs)
    if is_envpool(inner):
        return AutoresetMode.NEXT_STEP
    # The attribute comes first: ALE writes its mode into a metadata dict that all its envs share.
    mode = getattr(inner, "autoreset_mode", None) or envs.metadata.get("autoreset_mode")
    if mode is None:
        raise AgogError(
            f"this environment does not declare its autoreset mode: pass one of {_names()}"
        )
    return _as_mode(mode)


class Recorder:
    """Records a vector environment, so that no transition crosses a reset.

    Call `reset` with what the environment's `reset` returned, `step` after each of its steps,
    and `take` for the block recorded since the last `take`. Everything is copied.

    Args:
        mode: "next_step", "same_step" or "disabled"; or the vector environment, to read it from.
            In same-step mode, its envs are then made to copy their final observations.
        obs: The first observation, in place of a call of `reset`.

    Attributes:
        ended: The envs whose episode is over, and that have not been reset yet. Their next rows
            are fillers. Set it where an env stays idle for longer than one row.
    """

    def __init__(self, mode: Any, obs: Any = None) -> None:
        declared = isinstance(mode, str | AutoresetMode)
        self.mode = _as_mode(mode) if declared else autoreset_mode(mode)
        if self.mode is AutoresetMode.SAME_STEP and not declared:
            copy_finals(mode)
        self._actions = getattr(mode, "single_action_space", None)
        self._watch = ReuseWatch()
        self._obs: Any = None if obs is None else _keep(obs)
        self.ended: Any = False
        self._restarted: Any = True
        self._games: np.ndarray | None = None
        self._rows: list[Transitions] = []

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def started(self) -> bool:
        return self._obs is not None

    def reset(self, obs: Any, mask: Any = None) -> None:
        """Note a manual reset of every env, or of those in `mask`.

        `obs` has a row for every env, or, as envpool gives it, for each env in the mask.
        """
        if mask is None or self._obs is None:
            self._obs, self.ended, self._restarted = _keep(obs), False, True
            return
        mask = to_numpy(mask).astype(bool)
        self._obs = map_leaves(np.copy, self._obs)

        def put(old: np.ndarray, new: np.ndarray) -> None:
            old[0, mask] = new[0, mask] if new.shape[1] == len(mask) else new[0]

        map_leaves(put, self._obs, _keep(obs))
        self.ended = self.ended & ~mask
        self._restarted = self._restarted | mask

    def step(
        self,
        action: Any,
        obs: Any,
        reward: Any,
        terminated: Any,
        truncated: Any,
        info: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    ) -> Transitions:
        """Record `action` and what `envs.step(action)` returned. Returns that row, [1, env]."""
        if not self.started:
            raise AgogError("the recorder has no first observation: call reset(obs) before step")
        terminated, truncated = _keep(terminated).astype(bool), _keep(truncated).astype(bool)
        done = (terminated | truncated)[0]
        if self.mode is AutoresetMode.DISABLED and np.count_nonzero(self.ended):
            raise AgogError(
                f"env {np.argmax(self.ended)} was stepped after its episode ended: "
                "reset it, and tell the recorder with reset(obs, mask)"
            )
        obs = next_obs = _keep(obs)
        same_step = self.mode is AutoresetMode.SAME_STEP
        self._watch.check(obs)
        if same_step and np.count_nonzero(done):
            next_obs = self._with_finals(obs, done, final_observations(info))
        games, self._games = self._games, _ale_games(info)
        if games is not None and self._games is not None:
            self.ended = self.ended & (games != self._games)
        nothing = np.zeros(terminated.shape, bool)
        row = Transitions(
            obs=self._obs,
            action=_keep(arranged(action, self._actions)),
            next_obs=next_obs,
            reward=_keep(reward),
            terminated=terminated,
            truncated=truncated,
            valid=~(nothing | self.ended),
            first=nothing | self._restarted,
        )
        self._obs, self.ended, self._restarted = obs, False if same_step else done, False
        self._rows.append(row)
        return row

    def take(self) -> Transitions:
        """Return the rows recorded since the last call, as one block."""
        if not self._rows:
            raise AgogError("the recorder is empty: no step was recorded since the last take")
        rows, self._rows = self._rows, []
        return rows[0] if len(rows) == 1 else Transitions.concatenate(rows)

    def _with_finals(self, obs: Any, done: np.ndarray, finals: Any) -> Any:
        next_obs = map_leaves(np.copy, obs)
        dense = getattr(finals, "dtype", object) != np.dtype(object)  # not the envs' own arrays
        for env in np.flatnonzero(done).tolist():
            if finals is None or finals[env] is None:
                raise AgogError(
                    f"env {env} ended its episode in same-step mode, but info['final_obs'] does "
                    "not hold its final observation"
                )
            map_leaves(partial(_put, (0, env)), next_obs, finals[env])
            if not dense:
                self._watch.note(env, finals[env], obs)
        return next_obs


def final_observations(info: Any) -> Any:
    """Each env's final observation, from a dict of info or from a list with one for each env."""
    if isinstance(info, list | tuple):
        return [entry.get("final_obs") for entry in info]
    return (info or {}).get("final_obs")


def _ale_games(info: Any) -> np.ndarray | None:
    """The frame at which each game of ALE's vector env began; None for any other env.

    With `life_loss_info` a lost life ends an episode, but the game goes on without a filler.
    """
    listed = isinstance(info, list | tuple)
    keys = "frame_number", "episode_frame_number", "env_id"
    if not info or not all(key in (info[0] if listed else info) for key in keys):
        return None
    total, own = ([entry[key] for entry in info] if listed else info[key] for key in keys[:2])
    return np.subtract(total, own)


def _names() -> str:
    return ", ".join(map(repr, _MODES))


def _as_mode(mode: str | AutoresetMode) -> AutoresetMode:
    if mode in (*AutoresetMode, *(known.value for known in AutoresetMode)):
        return AutoresetMode(mode)
    return choose("autoreset mode", str(mode).replace("-", "_"), _MODES)


def _keep(tree: Any) -> Any:
    """Copy, since environments reuse their arrays, and add the time axis. Text is left out."""
    if isinstance(tree, np.ndarray):
        return None if tree.dtype.kind == "U" else tree[None].copy()
    if isinstance(tree, Mapping):
        return {key: _keep(value) for key, value in tree.items()}
    if isinstance(tree, tuple):
        return None if tree and isinstance(tree[0], str) else tuple(map(_keep, tree))
    return to_numpy(tree)[None].copy()


def _put(index: Any, target: np.ndarray, values: Any) -> None:
    target[index] = to_numpy(values)
