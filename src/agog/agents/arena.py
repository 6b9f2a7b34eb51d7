"""The environments as an agent meets them: typed, recorded and scored."""

from collections.abc import Callable
from concurrent.futures import Executor, Future

import numpy as np
from gymnasium.vector import VectorEnv

from agog.agents.positions import positions
from agog.components import Components
from agog.curiosity import Curiosity
from agog.envs.episodes import Episode, Scoreboard
from agog.recorder import Recorder
from agog.spaces import Layout, check_finite
from agog.transitions import Transitions

POSITIONS_EVERY = 32  # rows


class Arena:
    """Steps a next-step vector environment.

    After an episode's last step an env takes one filler step, which ignores its action. So an
    agent sees each final observation, and then the new episode's first, marked `restarted`.

    Attributes:
        obs: What each env shows now.
        reward: What each env's last step paid.
        restarted: Where `obs` is the first of an episode.
        steps: The transitions made so far, fillers aside.
        ended: The episodes that the last step ended.
        should_stop: Asked through `stopping`.
        background: Where the engine learns while the agent does. Without one they take turns.
    """

    def __init__(
        self, envs: VectorEnv, layouts: tuple[Layout, Layout], scoreboard: Scoreboard, seed: int
    ) -> None:
        self.envs, self.num_envs, self.scoreboard = envs, envs.num_envs, scoreboard
        self.observations, self.actions = layouts
        self.recorder = Recorder(envs)
        self.steps = 0
        self.ended: list[Episode] = []
        self.should_stop: Callable[[], bool] = lambda: False
        self.background: Executor | None = None
        self._learning: Future | None = None
        self._positions: list[np.ndarray] = []
        self._rows = 0
        obs, _ = envs.reset(seed=seed)
        self.recorder.reset(obs)
        self.obs = self.observations.split(obs, (self.num_envs,))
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
        actions = self.actions.join(action)
        obs, reward, terminated, truncated, info = self.envs.step(actions)
        row = self.recorder.step(actions, obs, reward, terminated, truncated)
        self.obs = self.observations.split(obs, (self.num_envs,))
        self.reward, self.restarted = row.reward[0], ~row.valid[0]
        check_finite(self.reward, (self.num_envs,), "reward")
        self.steps += int(np.count_nonzero(row.valid))
        self.ended = self.scoreboard.add(row, info)
        self._rows += 1
        if self._rows % POSITIONS_EVERY == 0:
            places = positions(self.envs, info)
            self._positions += [] if places is None else [places]
        return row

    def collect(self) -> tuple[Transitions, np.ndarray]:
        """Return the steps since the last call, and their bonus. The engine learns from them."""
        steps, engine = self.recorder.take(), self.curiosity
        bonus = engine.observe(steps, learn=False)
        if engine.history is not None:
            engine.history.positions += self._positions
        self._positions = []
        if self.background is None:
            engine.learn()
        else:
            self._learning = self.background.submit(engine.learn)
        return steps, bonus
