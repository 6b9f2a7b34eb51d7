"""The engine: checks input, scores it, scales the pay, learns when due, and saves."""

import os
import weakref
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from agog import checkpoint
from agog.checkpoint import Array, Either, Stateful, capture, confirm, expect, restored, within
from agog.checkpoint.blocks import restored_steps
from agog.checkpoint.forms import Misfit
from agog.encoders.custom import CustomEncoder
from agog.engine.bonus_keys import BonusKeys
from agog.engine.diagnostics import Monitor, diagnose
from agog.engine.discoveries import Discoveries
from agog.engine.episodic_counts import EpisodicCounts
from agog.engine.hashing import StateHasher
from agog.engine.noise_filter import NoiseFilter
from agog.engine.scaling import BonusScaler
from agog.engine.schedule import Weight, checked_weight, weight_at
from agog.engine.survey import survey_noise
from agog.errors import AgogError, unknown
from agog.history import HistoryWriter
from agog.nets import checked_device
from agog.nets.autocast import own_precision
from agog.rewards.base import Context, Reward
from agog.rewards.building import Choice, build_reward, describe, is_built_in, setting_names
from agog.settings import checked
from agog.spaces import Layout
from agog.steps import Steps
from agog.transitions import Transitions, to_numpy
from agog.util.sizing import ENGINE_COPIES, afford, step_bytes, thinning

FORMAT = "curiosity engine", 4
MIN_ROWS = 32  # with many envs, updates wait until episodes have some length to learn from
FUNCTION = "function"  # stands in a file for a weight that was one
OPTIONS = {"reward": Either({str: float}, str)} | dict.fromkeys(
    ("weight", "start_after", "normalize", "learn_every", "noise_filter", "bonus_keys", "encoder"),
    object,
)
STATE = {
    "options": OPTIONS,
    "observations": list,
    "actions": list,
    "num_envs": int,
    "episodic_counts": {},
}


class Curiosity(Stateful):
    """Pays a bonus for transitions, and learns from them. It never steps an environment.

    Args:
        observation_space: One env's observation space.
        action_space: One env's action space.
        num_envs: The length of the env axis of the transitions.
        reward: A reward's name, the user's own subclass of `Reward`, or a dict of such rewards
            and their shares in a sum.
        weight: Multiplies the bonus. By default it follows the size of the task's reward. It may be
            a list of (transitions, weight) points, or a function of the transitions seen.
        start_after: Learn from the start, but pay nothing for this many transitions.
        frozen: Pay, but neither learn nor count: for evaluation. It can be set at any time.
        normalize: Centre the pay and bring it to size 1. With `weight=1`, False gives the raw pay.
        seed: Seeds the engine's private random generator.
        device: Where the networks run.
        learn_every: Transitions between updates. By default the reward chooses, and large
            spaces get fewer.
        keys: The parts of a Dict or Tuple observation to use, as dotted names.
        bonus_keys: Those of them that the reward sees. The history and the filter keep them all.
        noise_filter: Find the components that are noise, and blank them for the reward. By default
            it is on for `wonder`, alone or within another reward, and off for the others.
        encoder: A subclass of `torch.nn.Module`, or `module:Class`, in place of the network with
            which the reward embeds observations. It is built as `Encoder(observation_space)`, and
            maps a batch of observations to [batch, features].
        channels: "first" or "last", where an image's shape does not tell.
        newest_frame: Images are stacks of frames; use only the newest.
        history: A new folder in which to keep every transition.
        settings: The reward's own settings.

    Attributes:
        diagnostics: Figures from the latest update. `diagnosis` says what they mean.
        discoveries: In `found`, the updates that saved unusually many bits.
    """

    saved = (
        "rng",
        "reward",
        "scale",
        "hasher",
        "noise_filter",
        "transitions",
        "diagnostics",
        "monitor",
        "discoveries",
    )

    def __init__(
        self,
        observation_space: Space | Layout,
        action_space: Space | Layout,
        num_envs: int = 1,
        *,
        reward: Choice = "wonder",
        weight: Weight = None,
        start_after: int = 0,
        frozen: bool = False,
        normalize: bool = True,
        seed: int = 0,
        device: str | torch.device = "cpu",
        learn_every: int | None = None,
        keys: Sequence[str] | None = None,
        bonus_keys: Sequence[str] | None = None,
        noise_filter: bool | None = None,
        encoder: type[torch.nn.Module] | str | None = None,
        channels: str | None = None,
        newest_frame: bool = False,
        history: str | os.PathLike | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(observation_space, Layout):
            observation_space = Layout.of_observations(
                observation_space, keys, channels, newest_frame
            )
        if not isinstance(action_space, Layout):
            action_space = Layout.of_actions(action_space)
        self.observations, self.actions = observation_space, action_space
        step = step_bytes(self.observations, self.actions)
        self.num_envs = checked("num_envs", num_envs, int, low=1)
        self.weight = checked_weight(weight)
        self.start_after = checked("start_after", start_after, int)
        self.frozen = checked("frozen", frozen, bool)
        self.normalize = checked("normalize", normalize, bool)
        self.device = checked_device(device)
        self.rng = np.random.default_rng(checked("seed", seed, int))

        known = setting_names(reward)
        for name in settings.keys() - known:
            raise unknown("option", name, [*signature(Curiosity).parameters, *known])
        shapes = self.observations.shape, self.actions.shape
        self.hasher = StateHasher(*shapes)
        self.bonus_keys = seen = BonusKeys(self.observations, shapes[1], self.hasher, bonus_keys)
        custom = None if encoder is None else CustomEncoder(encoder, seen.layout)
        self.encoder = custom.kind if custom else None
        self.context = Context(
            seen.layout.shape, shapes[1], None, self.rng, self.device, seen.hasher, custom
        )
        self.reward, self.settings = build_reward(reward, self.context, settings, normalize)
        self.reward_name = describe(reward)
        if custom and not custom.used:
            raise AgogError(
                f"the reward {self.reward_name!r} embeds no observations, so it takes no encoder"
            )
        wanted = self.reward.wants_noise_filter if noise_filter is None else noise_filter
        self.noise_filter: NoiseFilter | None = None
        if checked("noise_filter", wanted, bool):
            self.noise_filter = NoiseFilter(*shapes, self.hasher, self.rng)
        self._learn_every = learn_every
        if learn_every is None:
            learn_every = max(self.reward.learn_every, MIN_ROWS * self.num_envs)
            learn_every = -(-learn_every // thinning(step))
        self.learn_every = checked("learn_every", learn_every, int, low=1)
        needed = ENGINE_COPIES * self.learn_every * step
        afford(needed, f"learn_every={self.learn_every}", "Lower it")

        self.scale = BonusScaler(self.reward.least_scale)
        self.transitions = 0
        self.diagnostics: dict[str, float] = {}
        self.episodic_counts = EpisodicCounts(self.actions.shape, self.num_envs)
        self.memory = self.reward.new_memory(self.num_envs)
        self._pending: list[tuple[Steps, np.ndarray, np.ndarray]] = []  # with pay and bonus
        self._pending_size = 0
        self._gives_tensors = False
        self.monitor = Monitor(self.hasher, partial(survey_noise, *shapes))
        self.discoveries = Discoveries(partial(_bits, self.reward, self.context), seen.hasher)
        self.history: HistoryWriter | None = None
        self.history_mark: tuple[int, int] | None = None
        if history is not None:
            self.keep_history(history)

    def keep_history(self, path: str | os.PathLike, resume: bool = False) -> HistoryWriter:
        """Record every transition from now on, in this folder. `agog.History` reads it.

        With `resume` the folder may hold a history already. A loaded engine goes on from where
        it was saved; what was recorded after that is kept, as superseded.
        """
        if self.history is not None:
            self.history.close()
            self.history_mark = None
        self.history = HistoryWriter(
            path, self.observations, self.actions, self.reward_name, resume, self.history_mark
        )
        weakref.finalize(self, self.history.close)
        return self.history

    @property
    def diagnosis(self) -> dict[str, str]:
        """What is going wrong, if anything, each with its evidence and what to try."""
        return diagnose(self.diagnostics)

    @property
    def noise_mask(self) -> Any:
        """Flags in the form of one observation: true where the filter now finds noise."""
        return self.observations.nest_flags(self.observations.shape.unpooled(~self.hasher.kept))

    @property
    def current_weight(self) -> float:
        """What the next block's pay will be multiplied by."""
        if self.transitions < self.start_after:
            return 0.0
        return (
            self.scale.weight if self.weight is None else weight_at(self.weight, self.transitions)
        )

    @own_precision
    def observe(self, steps: Transitions, learn: bool = True) -> Any:
        """Return the bonus, [time, env]; remember the steps; and learn, if that is due.

        With `learn=False` the update waits for a call of `learn`.
        """
        block = Steps.check(steps, self.observations, self.actions, self.num_envs)
        shown = self._shown(block, self.episodic_counts)
        intrinsic = self._intrinsic(shown, self.memory)
        bonus = self._bonus(intrinsic, block, steps, self._weights(block))
        self._gives_tensors = isinstance(bonus, torch.Tensor)
        if self.frozen:
            return bonus
        if self.history is not None:
            self.history.add(steps, bonus)
        self.reward.remember(shown)
        self.scale.notice(block.reward)
        self._pending.append((block, intrinsic, to_numpy(bonus).copy()))
        self._pending_size += intrinsic.size
        self.transitions += int(np.count_nonzero(block.valid))
        if learn:
            self.learn()
        return bonus

    @own_precision
    def score(self, steps: Transitions, episodic: bool = True) -> Any:
        """Return what `observe` would, changing nothing.

        With `episodic=False`, return the lifelong part alone. The steps may then be replayed
        samples, in any order and with an env axis of any length.
        """
        num_envs = self.num_envs if episodic else None
        block = Steps.check(steps, self.observations, self.actions, num_envs)
        if episodic:
            shown = self._shown(block, deepcopy(self.episodic_counts))
            intrinsic = self._intrinsic(shown, deepcopy(self.memory))
            return self._bonus(intrinsic, block, steps, self._weights(block))
        intrinsic = self.reward.score_replayed(self._shown(block)) * block.valid
        return self._bonus(intrinsic, block, steps, self.current_weight)

    @own_precision
    def learn(self) -> None:
        """Learn from the steps observed since the last update, if there are enough."""
        if self._pending_size < self.learn_every:
            return
        block, intrinsic, bonus = self._joined_pending()
        self._pending, self._pending_size = [], 0
        if not block.valid.any():
            return
        self.hasher.adapt(block)
        savings = self.discoveries.measure(self.bonus_keys.select(block), self.transitions)
        figures = {}
        if self.noise_filter is not None:
            self.noise_filter.learn(block)
            figures["noise_components"] = float((~self.hasher.kept).sum())
        with torch.inference_mode(False), torch.enable_grad():
            figures |= self.reward.learn(self._shown(block), self.memory)
        health = self.monitor.update(block, intrinsic, bonus, self.noise_filter is not None)
        self.scale.update(intrinsic, block)
        self.diagnostics = {
            "pay": float(intrinsic[block.valid].mean()),
            **savings(),
            **figures,
            **health,
        }
        if self.history is not None:
            self.history.note(self.diagnostics, self.discoveries.found, self.monitor.kept)

    def features(self) -> Any:
        """Return the compressor's state, [env, k], for a policy to see.

        It tells how new the last steps were and how familiar this observation is; with a Discrete
        action, also whether each action was tried from here, and how familiar its outcome is.
        """
        features = self.episodic_counts.features()
        return torch.as_tensor(features, device=self.device) if self._gives_tensors else features

    def save(self, path: str | os.PathLike) -> None:
        """Write everything to one file, atomically."""
        checkpoint.save(path, *FORMAT, self.state())

    @classmethod
    def load(cls, path: str | os.PathLike, **changes: Any) -> "Curiosity":
        """Read what `save` wrote. `changes` are those of `from_state`."""
        with checkpoint.naming(path):
            return cls.from_state(checkpoint.load(path, *FORMAT), **changes)

    @classmethod
    def from_state(
        cls,
        state: Mapping[str, Any],
        num_envs: int | None = None,
        device: str | torch.device = "cpu",
        reward: Choice | None = None,
        encoder: type[torch.nn.Module] | str | None = None,
        **changes: Any,
    ) -> "Curiosity":
        """Rebuild an engine from its `state()`.

        Args:
            state: The state.
            num_envs: With another count than before, every env starts a new episode.
            device: Where the networks run.
            reward: Needed for a user's own reward, since a file never causes an import.
            encoder: Needed likewise, for an engine that has one.
            changes: New values of `weight`, `start_after` or `frozen`. A weight that was a
                function must be given again.
        """
        for name in changes.keys() - {"weight", "start_after", "frozen"}:
            others = "num_envs", "device", "reward", "encoder"
            raise unknown("change", name, [*others, "weight", "start_after", "frozen"])
        expect(state, STATE)
        expect(
            state["episodic_counts"], {"age": Array(np.int64, state["num_envs"])}, "episodic_counts"
        )
        options = {**state["options"], **changes}
        if options["weight"] == FUNCTION:
            raise AgogError("this engine's weight was a function: pass it again as weight=")
        if reward is None and not is_built_in(options["reward"]):
            raise AgogError(f"this engine has the reward {options['reward']!r}: pass it as reward=")
        if reward and is_built_in(describe(reward)) and describe(reward) != options["reward"]:
            raise AgogError(f"this engine has the reward {options['reward']!r}, not {reward!r}")
        if encoder is None and options["encoder"] is not None:
            raise AgogError(
                f"this engine has the encoder {options['encoder']!r}: pass it as encoder="
            )
        if encoder is not None and options["encoder"] is None:
            raise AgogError(f"this engine has its reward's own encoder, not {encoder!r}")
        known = {*OPTIONS, *changes, *setting_names(reward or options["reward"])}
        confirm(options.keys() <= known, f"has unknown options: {sorted(options.keys() - known)}")
        engine = cls(
            Layout.from_description(state["observations"]),
            Layout.from_description(state["actions"]),
            state["num_envs"] if num_envs is None else num_envs,
            device=device,
            **{**options, "reward": reward or options["reward"], "encoder": encoder},
        )
        try:
            with within():
                return restored(engine, state)
        except Misfit as error:
            if encoder is None or "reward" not in error.args[1:2]:
                raise
            raise AgogError(
                f"the saved weights do not fit this encoder; they are of "
                f"{options['encoder']!r}, as it was then: {error.detail}"
            ) from error

    def saved_forms(self) -> dict[str, Any]:
        return {
            "history_mark": Either(None, (int, checkpoint.COUNT)),
            "noise_filter": None if self.noise_filter is None else {},
        }

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "observations": self.observations.describe(),
            "actions": self.actions.describe(),
            "num_envs": self.num_envs,
            "options": {
                "reward": self.reward_name,
                "weight": FUNCTION if callable(self.weight) else self.weight,
                "start_after": self.start_after,
                "normalize": self.normalize,
                "learn_every": capture(self._learn_every),
                "noise_filter": self.noise_filter is not None,
                "bonus_keys": self.bonus_keys.keys,
                "encoder": self.encoder and self.encoder.__qualname__,
                **self.settings,
            },
            "history_mark": self.history.mark() if self.history else self.history_mark,
            "episodic_counts": capture(self.episodic_counts),
            "memory": capture(self.memory),
            "pending": capture(self._joined_pending()) if self._pending else None,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self.history_mark = state["history_mark"]
        if state["num_envs"] != self.num_envs:
            return
        with within("episodic_counts"):
            self.episodic_counts.restore(state["episodic_counts"])
        with within("memory"):
            self.memory = restored(self.memory, state["memory"])
        if state["pending"] is not None:
            with within("pending"):
                stored, intrinsic, bonus = state["pending"]
                shapes = self.observations.shape, self.actions.shape
                block = restored_steps(stored, *shapes, None, self.num_envs)
                expect([intrinsic, bonus], [Array(float, *block.valid.shape)])
            self._pending, self._pending_size = [(block, intrinsic, bonus)], intrinsic.size

    def _shown(self, block: Steps, episodic_counts: EpisodicCounts | None = None) -> Steps:
        """The block as the reward is given it. Counts, if given, take it in and fill it in."""
        seen = self.bonus_keys.select(block)
        if episodic_counts is not None and block.valid.size:
            episodic_counts.follow(seen, self.bonus_keys.hasher)
            block.first, block.age, block.visits = seen.first, seen.age, seen.visits
        return self.context.shown_to(self.reward, seen)

    def _intrinsic(self, shown: Steps, memory: Any) -> np.ndarray:
        if not shown.valid.size:
            return np.zeros(shown.valid.shape)
        return self.reward.score(shown, memory) * shown.valid

    def _weights(self, block: Steps) -> np.ndarray | float:
        """The weight of each row of the block that comes next."""
        weight = self.current_weight
        follows_task = weight and self.weight is None and not self.frozen
        return self.scale.weights(block.reward) if follows_task else weight

    def _bonus(self, intrinsic: np.ndarray, block: Steps, steps: Transitions, weight: Any) -> Any:
        if self.normalize:
            intrinsic = self.scale.normalise(intrinsic, block)
        bonus = (
            (intrinsic * weight).astype("f") if np.any(weight) else np.zeros(intrinsic.shape, "f")
        )
        for given in (steps.reward, steps.obs):
            if isinstance(given, torch.Tensor):
                return torch.as_tensor(bonus, device=given.device)
        return bonus

    def _joined_pending(self) -> tuple[Steps, np.ndarray, np.ndarray]:
        blocks, intrinsics, bonuses = zip(*self._pending, strict=True)
        return Steps.concatenate(blocks), np.concatenate(intrinsics), np.concatenate(bonuses)


def _bits(reward: Reward, context: Context, steps: Steps) -> np.ndarray | None:
    return reward.bits(context.shown_to(reward, steps))
