"""What every curious Stable-Baselines3 algorithm shares: its engine, logging and files."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import open_path

from agog import checkpoint
from agog.engine.curiosity import FORMAT, Curiosity
from agog.engine.units import first_sizes
from agog.integrations.engines import copy_of, engine_for
from agog.integrations.sb3_tap import Tap
from agog.settings import checked
from agog.transitions import Transitions

MEMBER = "curiosity.agog"  # in the model's zip file, where plain SB3 ignores it
FIRST_REWARD = 10.0  # about what VecNormalize makes of a reward after many zeros, in any unit


class CuriousModel(BaseAlgorithm):
    """Goes before an algorithm among a class's bases.

    Attributes:
        curiosity: The engine.
    """

    curiosity: Curiosity

    def __init__(
        self, *args: Any, curiosity: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        self.uses_task_reward = True
        self.curiosity_code: dict[str, Any] = {}
        self._take_options(curiosity or {})
        self._tap: Tap | None = None
        super().__init__(*args, **kwargs)
        if self.env is not None and kwargs.get("_init_setup_model", True):
            self._connect()

    def _take_options(self, given: Mapping[str, Any]) -> None:
        options = dict(given)
        task_reward = options.pop("task_reward", self.uses_task_reward)
        self.uses_task_reward = checked("task_reward", task_reward, bool)
        self._engine_options = options
        # What no engine file can hold rides in SB3's own part of the zip, which is pickled.
        chosen = {**self.curiosity_code, **options}
        self.curiosity_code = {
            k: chosen[k] for k in ("weight", "reward", "encoder") if _is_code(chosen.get(k))
        }

    def _connect(self) -> Tap:
        """Tap the model's present env, and make sure that there is an engine that fits it."""
        assert self.env is not None, "set an environment before learning"
        if self._tap is None or self._tap.venv is not self.env:
            self._tap = Tap(self.env, self.uses_task_reward)
            env, recorder = vars(self).pop("_recorded", (None, None))
            if env is self.env:  # the model was unpickled, and its episodes go on
                self._tap.recorder = recorder
        if "curiosity" not in vars(self):
            spaces = self._tap.source.observation_space, self._tap.source.action_space
            options = self._engine_options
            if "engine" not in options:
                options = {**self._engine_defaults(), "seed": self.seed or 0, **options}
            self.curiosity = engine_for(*spaces, self.n_envs, self.uses_task_reward, **options)
        return self._tap

    def _engine_defaults(self) -> dict[str, Any]:
        return {}

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        with self._connect().listening():
            return super().learn(*args, **kwargs)  # type: ignore[safe-super]

    def _rates(self, steps: Transitions | None = None) -> tuple[Any, Any]:
        """The engine's weight now, or for each row of its next block; and the learner's units.

        The default weight follows the task's reward, and so VecNormalize's scaling of it.
        """
        engine, normaliser = self.curiosity, self._tap and self._tap.normaliser
        weight: Any = engine.current_weight
        sizes: Any = engine.scale.size
        if engine.weight is not None or not weight:
            return weight, 1.0
        if steps is not None and not sizes and not engine.frozen:
            rewards = steps.reward.astype(float)
            weight, sizes = engine.scale.weights(rewards), first_sizes(rewards)
        if not normaliser or not normaliser.norm_reward:
            return weight, 1.0
        known = np.where(sizes, sizes, 1.0)
        foreseen = min(normaliser.clip_reward, FIRST_REWARD)
        return weight, np.where(sizes, normaliser.normalize_reward(known) / known, foreseen)

    def _observe(self, steps: Transitions) -> np.ndarray:
        """Return the bonus in the learner's units, and log it."""
        earlier, (_, units) = self.curiosity.diagnostics, self._rates(steps)
        bonus = units * self.curiosity.observe(steps)
        self.logger.record_mean("curiosity/bonus_size", float(np.abs(bonus).mean()))
        self.logger.record_mean("curiosity/task_reward", float(steps.reward.mean()))
        if (figures := self.curiosity.diagnostics) is not earlier:  # the engine has just learned
            for name in figures.keys() - {"bonus_size"}:
                self.logger.record(f"curiosity/{name}", figures[name])
        return bonus

    def _excluded_save_params(self) -> list[str]:
        own = ["curiosity", "_tap", "_recorded", "_engine_options"]
        return [*super()._excluded_save_params(), *own]

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_tap": None}  # no VecEnvWrapper can be unpickled
        if self._tap is not None:
            state["_recorded"] = self._tap.venv, self._tap.recorder
        if "curiosity" in state:  # its history is an open file
            state |= {"curiosity": copy_of(self.curiosity), "_engine_options": {}}
        return state

    def save(self, path: Any, *args: Any, **kwargs: Any) -> None:
        """Save the model with its engine. A path is replaced whole or not at all."""
        data = io.BytesIO()
        super().save(data, *args, **kwargs)
        if "curiosity" in vars(self):
            with ZipFile(data, "a") as archive:
                archive.writestr(MEMBER, checkpoint.dumps(*FORMAT, self.curiosity.state()))
        if not isinstance(path, str | os.PathLike):
            path.write(data.getvalue())
            return
        target = Path(path) if Path(path).suffix else Path(f"{path}.zip")
        target.parent.mkdir(parents=True, exist_ok=True)
        checkpoint.write_atomically(target, data.getvalue())

    @classmethod
    def load(
        cls, path: Any, *args: Any, curiosity: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> Any:
        """Load a model with its engine; a plain model gets a new one.

        `curiosity` holds the changes of `Curiosity.load`, or else the new engine's options.
        """
        if isinstance(path, str | os.PathLike):
            with open_path(Path(path), "r", suffix="zip") as file:
                path = io.BytesIO(file.read())
        model = super().load(path, *args, **kwargs)
        model._take_options(curiosity or {})
        with ZipFile(path) as archive:
            if MEMBER in archive.namelist() and "engine" not in model._engine_options:
                state = checkpoint.loads(*FORMAT, archive.read(MEMBER), f"the model's {MEMBER}")
                changes = {**model.curiosity_code, **model._engine_options}
                model.curiosity = Curiosity.from_state(state, model.n_envs, **changes)
        if model.env is not None:
            model._connect()
        return model


def _is_code(option: Any) -> bool:
    return callable(option) or (isinstance(option, Mapping) and any(map(callable, option)))
