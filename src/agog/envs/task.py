"""A task by name, and the environments that are made from it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id
from gymnasium.vector import VectorEnv

from agog.envs.faults import RAISED, blamed, close_quietly
from agog.envs.noisy_env import NoisyEnv
from agog.envs.pool import CHECKED, MiniGridPool
from agog.envs.serial import SerialEnvs
from agog.errors import AgogError, MissingExtra, require, unknown
from agog.settings import checked
from agog.spaces import Layout, is_minigrid

BACKENDS = ("auto", "gymnasium", "envpool", "ale")


@dataclass(frozen=True)
class Task:
    """An environment as a user names it.

    Attributes:
        env: A registered id, or `module:Id` where importing the module registers it.
        env_kwargs: Passed to the environment.
        noise: A kind of noise to add.
        keys: The parts of a Dict or Tuple observation to use.
    """

    env: str
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    noise: str | None = None
    keys: Sequence[str] | None = None

    def spec(self) -> EnvSpec:
        """Find the registration, or raise with the nearest names."""
        module, _, name = self.env.rpartition(":")
        try:
            if module:
                import_module(module)
            elif name.startswith("ALE/"):
                require("ale_py", "atari")
            elif name.startswith("agog/"):
                for worlds in ("worlds", "puzzles", "attention"):
                    import_module(f"agog.envs.{worlds}")
            elif name not in gym.registry:
                import_module("minigrid")
            namespace, stem, version = parse_env_id(name)
        except MissingExtra:
            raise
        except RAISED as error:
            raise blamed(f"cannot load the environment {self.env!r}", error) from error
        if version is None and name not in gym.registry:
            name = f"{name}-v{find_highest_version(namespace, stem)}"
        if name not in gym.registry:
            raise unknown("environment", self.env.rpartition(":")[2], gym.registry)
        return gym.registry[name]

    def make(self, **kwargs: Any) -> gym.Env:
        """Make one env of the reference implementation, without the parts that agog leaves out."""
        spec = self.spec()
        atari = spec.namespace == "ALE" and "obs_type" not in self.env_kwargs
        defaults = {"disable_env_checker": True} | ({"frameskip": 1} if atari else {})
        try:
            env = gym.make(spec.id, **{**defaults, **self.env_kwargs, **kwargs})
            for name in ("observation_space", "action_space"):
                if not isinstance(getattr(env, name, None), gym.Space):
                    close_quietly(env, self.env)
                    raise AgogError(f"its {name} is missing, or is not one of Gymnasium's spaces")
        except RAISED as error:
            raise blamed(f"cannot make {self.env}", error) from error
        if atari:
            require("cv2", "atari")
            env = gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(env), 4)
        space: Any = env.observation_space
        if self.keys is not None and isinstance(space, gym.spaces.Dict):
            used = {part.path[0] for part in Layout.of_observations(space, self.keys).parts}
            env = gym.wrappers.FilterObservation(env, [key for key in space if key in used])
        elif is_minigrid(space):
            _note_mission_left_out(self.env)
            env = gym.wrappers.FilterObservation(env, [key for key in space if key != "mission"])
        return env if self.noise is None else NoisyEnv(env, self.noise)

    def backend(self, wanted: str = "auto") -> str:
        """Settle the back end. The fast ones serve only what is checked against the reference."""
        checked("backend", wanted, str, choices=BACKENDS)
        fits = self.env in CHECKED and not self.env_kwargs and self.keys is None
        as_registered = not self.env_kwargs and self.keys is None and self.noise is None
        atari = as_registered and self.spec().namespace == "ALE"
        if wanted == "auto" and atari:
            return "ale"
        if wanted == "ale" and not atari:
            raise AgogError("ale serves only ALE/ tasks, without --env-kwargs, --keys or --noise")
        if wanted == "auto":
            return "envpool" if fits and find_spec("envpool") else "gymnasium"
        if wanted == "envpool" and not fits:
            raise AgogError(
                "envpool serves only these tasks, without --env-kwargs or --keys: "
                + ", ".join(CHECKED)
            )
        return wanted

    def make_vector(
        self,
        num_envs: int | Callable[[Layout, Layout], int],
        seed: int,
        backend: str = "gymnasium",
        threads: int = 1,
    ) -> VectorEnv:
        """Make a next-step vector environment. Pass the same `seed` to its `reset`.

        `num_envs` may be a function of the layouts of the observations and the actions. An `info`
        maps each key that any env gave to a list of every env's value, or None.
        """
        if backend == "gymnasium":

            def count(first: gym.Env) -> int:
                layouts = self._layouts(first.observation_space, first.action_space)
                return num_envs(*layouts) if callable(num_envs) else num_envs

            return SerialEnvs(self.make, count)
        if callable(num_envs):
            with closing(self.make_vector(1, seed, backend)) as one:
                layouts = self.layouts(one)
            return self.make_vector(num_envs(*layouts), seed, backend, threads)
        if backend == "envpool":
            return MiniGridPool(self.env, num_envs, seed, self.noise)
        spec = self.spec()
        return import_module("agog.envs.atari").AtariPool(spec, num_envs, threads)

    def layouts(self, envs: VectorEnv) -> tuple[Layout, Layout]:
        """Lay out the observations and actions of what `make_vector` made."""
        return self._layouts(envs.single_observation_space, envs.single_action_space)

    def _layouts(self, space: gym.Space, actions: gym.Space) -> tuple[Layout, Layout]:
        keys = self.keys
        if keys is not None and isinstance(space, gym.spaces.Dict) and self.noise is not None:
            keys = [*keys, *{"noise"} & set(space)]
        return Layout.of_observations(space, keys), Layout.of_actions(actions)


@cache
def _note_mission_left_out(env: str) -> None:
    logging.getLogger("agog").warning("agog leaves out the 'mission' text of %s", env)
