"""The environments as an agent meets them: typed, recorded and scored."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from agog.agents.info_means import InfoMeans
from agog.agents.positions import positions
from agog.engine.curiosity import Curiosity
from agog.engine.units import RewardUnit, usual_size
from agog.envs.episodes import EpisodeTracker
from agog.envs.masks import ActionMasks
from agog.errors import AgogError
from agog.recorder import Recorder, idle_rows
from agog.spaces import Layout
from agog.spaces.components import Components
from agog.transitions import Transitions, map_leaves

POSITIONS_EVERY = 32  # rows


class Diverged(AgogError):
    """A learner's numbers are no longer finite, so they must not be saved."""


def checked_action(action: Components) -> Components:
    """Raise before an environment is sent a NaN, and is blamed for returning one."""
    if action.reals.size and not np.isfinite(action.reals).all():
        raise Diverged("the agent's actions are no longer finite")
    return action


class Collector:
    """Steps a next-step vector environment.

    After an episode's last step an env takes one filler step, which ignores its action. So an
    agent sees each final observation, and then the new episode's first, marked `restarted`.
    Where several agents share a world, a row takes fillers for as long as its agent is absent.

    An action that `action_mask` forbids is replaced by the first that it allows. The engine is told
    what was executed, and the agent what it chose, so it learns what comes of that choice.

    Agents get rewards and bonuses in `unit`. The engine and the scores have the task's own.

    Attributes:
        obs: What each env shows now.
        reward: What each env's last step paid.
        restarted: Where `obs` is the first of an episode.
        steps: The transitions made so far, fillers aside.
        max_steps: The run's limit on those.
        action_mask: [env, each value of each categorical part of the action]: which are allowed
            now. None if the task has no masks.
        should_stop: Asked through `stopping`.
        background: Where the engine learns while the agent does. Without one they take turns.
    """

    def __init__(
        self,
        envs: VectorEnv,
        layouts: tuple[Layout, Layout],
        tracker: EpisodeTracker,
        unit: RewardUnit,
        seed: int,
        action_masks: bool = True,
    ) -> None:
        self.envs, self.num_envs, self.tracker, self.unit = envs, envs.num_envs, tracker, unit
        self.observations, self.actions = layouts
        self.recorder = Recorder(envs)
        self.steps, self.max_steps = 0, float("inf")
        self.masks = ActionMasks(self.actions, action_masks)
        self._chosen: dict[int, Any] = {}  # by recorded row, where that was not what was executed
        self.should_stop: Callable[[], bool] = lambda: False
        self.background: Executor | None = None
        self._learning: Future | None = None
        self._positions: list[np.ndarray] = []
        self._rows = 0
        self._units: list[float] = []  # of each recorded row's bonus
        self._sums, self.infos = np.zeros(3), InfoMeans()
        self.restart(seed)

    def restart(self, seed: int | None = None) -> None:
        """Begin a new episode in every env."""
        obs, info = self.envs.reset(seed=seed)
        self.obs = self.observations.split(obs, (self.num_envs,))
        self.recorder.reset(obs)
        self.recorder.ended = idle = idle_rows(self.envs, np.zeros(self.num_envs, bool))
        self.action_mask = self.masks.read(info, idle)
        self.tracker.restart()
        self.reward = np.zeros(self.num_envs)
        self.restarted = np.ones(self.num_envs, bool)

    @property
    def curiosity(self) -> Curiosity:
        """The engine, once it has finished learning. Set by whoever trains here."""
        if self._learning is not None:
            learning, self._learning = self._learning, None
            learning.result()
        return self._curiosity

    @curiosity.setter
    def curiosity(self, engine: Curiosity) -> None:
        self._curiosity = engine

    @property
    def stopping(self) -> bool:
        return self.should_stop()

    def step(self, action: Components) -> Transitions:
        """Step every env. Returns the recorded row."""
        legal = self.masks.legal(checked_action(action), self.action_mask)
        actions = self.actions.join(legal)
        obs, reward, terminated, truncated, info = self.envs.step(actions)
        self.obs = self.observations.split(obs, (self.num_envs,))  # a bad row is not recorded
        idle = idle_rows(self.envs, terminated | truncated)
        self.action_mask = self.masks.read(info, idle)
        row = self.recorder.step(actions, obs, reward, terminated, truncated)
        self.recorder.ended = idle
        if legal is not action:
            row = replace(row, action=self.actions.join(action[None]))
            self._chosen[len(self.recorder) - 1] = row.action
        if not self.unit.size and np.count_nonzero(reward):
            self.unit.size = usual_size(reward)
        self._units.append(self.unit.size or 1.0)
        self.reward, self.restarted = reward.astype(float) / self._units[-1], ~(row.valid[0] | idle)
        self.steps += int(np.count_nonzero(row.valid))
        self.tracker.add(reward, terminated, truncated, row.valid[0], info)
        self.infos.add(info, row.valid[0])
        self._rows += 1
        if self._rows % POSITIONS_EVERY == 0:
            places = positions(self.envs, info)
            self._positions += [] if places is None else [places]
        return row

    def collect(self) -> tuple[Transitions, np.ndarray]:
        """Return the steps since the last call, and their bonus. The engine learns from them."""
        steps, engine = self.recorder.take(), self.curiosity
        units, self._units = np.array(self._units)[:, None], []
        bonus = engine.observe(steps, learn=False)
        if not np.isfinite(bonus).all():
            raise Diverged(f"the bonus of the reward {engine.reward_name!r} is no longer finite")
        self._sums += bonus.sum(dtype=float), steps.reward.sum(), np.count_nonzero(steps.valid)
        if engine.history is not None:
            engine.history.positions += self._positions
        self._positions = []
        if self.background is None:
            engine.learn()
        else:
            self._learning = self.background.submit(engine.learn)
        own = replace(steps, action=self._as_chosen(steps.action), reward=steps.reward / units)
        return own, (bonus / units).astype(np.float32)

    def _as_chosen(self, executed: Any) -> Any:
        chosen, self._chosen = self._chosen, {}

        def put(block: np.ndarray, *rows: np.ndarray) -> np.ndarray:
            block = block.copy()
            block[[*chosen]] = np.concatenate(rows)
            return block

        return map_leaves(put, executed, *chosen.values()) if chosen else executed

    def figures(self) -> dict[str, float]:
        """The mean bonus and task's reward of the steps that were collected since the last call."""
        (bonus, reward, steps), self._sums = self._sums.tolist(), np.zeros(3)
        return {"bonus": bonus / steps, "task_reward": reward / steps} if steps else {}
