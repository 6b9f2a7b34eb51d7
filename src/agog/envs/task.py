"""A task by name, and the environments that are made from it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id
from gymnasium.vector import VectorEnv

from agog.envs.chosen import Chosen, Plain, mark_picture
from agog.envs.faults import blaming, close_quietly
from agog.envs.masks import with_masks
from agog.envs.noisy_env import NoisyEnv
from agog.envs.pool import CHECKED, MiniGridPool
from agog.envs.serial import SerialEnvs
from agog.errors import AgogError, require, unknown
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
        with blaming(f"cannot load the environment {self.env!r}"):
            if module:
                import_module(module)
            elif name.startswith("ALE/") or ("NoFrameskip" in name and not _is_registered(name)):
                require("ale_py", "atari")
            elif name.startswith("agog/"):
                for worlds in ("worlds", "puzzles", "attention"):
                    import_module(f"agog.envs.{worlds}")
            else:
                for package in ("minigrid", "ale_py"):
                    if not _is_registered(name) and find_spec(package):
                        import_module(package)
            namespace, stem, version = parse_env_id(name)
        if version is None and name not in gym.registry:
            name = f"{name}-v{find_highest_version(namespace, stem)}"
        if name not in gym.registry:
            raise unknown("environment", self.env.rpartition(":")[2], gym.registry)
        return gym.registry[name]

    def make(self, **kwargs: Any) -> gym.Env:
        """Make one env of the reference implementation, without the parts that agog leaves out."""
        spec, options = self.spec(), {"disable_env_checker": True, **self.env_kwargs, **kwargs}
        with ExitStack() as unfinished, blaming(f"cannot make {self.env}"):
            if _is_atari(spec) and "obs_type" not in options:
                env = import_module("agog.envs.atari").make_game(spec, options)
            else:
                env = gym.make(spec.id, **options)
            unfinished.callback(close_quietly, env, self.env)
            env = self._wrapped(env)
            unfinished.pop_all()
        return env

    def _wrapped(self, env: gym.Env) -> gym.Env:
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), gym.Space):
                raise AgogError(f"its {name} is missing, or is not one of Gymnasium's spaces")
        env = with_masks(env)
        space: Any = env.observation_space
        keys = [self.keys] if isinstance(self.keys, str) else self.keys
        if keys is None and is_minigrid(space):
            keys = [key for key in space if key != "mission"]
            if "mission" in space.spaces:
                _note_mission_left_out(self.env)
        elif keys is not None and self.noise and not isinstance(space, gym.spaces.Dict):
            keys = [str(key).removeprefix("signal.") for key in keys]  # their names under noise
        if keys is not None:
            mark_picture(env := Chosen(env, keys))
        return env if self.noise is None else NoisyEnv(Plain(env), self.noise)

    def backend(self, wanted: str = "auto") -> str:
        """Settle the back end. The fast ones serve only what is checked against the reference."""
        checked("backend", wanted, str, choices=BACKENDS)
        spec, package = self.spec(), self.env.rpartition(":")[0].partition(".")[0]
        # Any other module may have registered something else under a known id.
        stock = package in ("", "minigrid", "ale_py") and not self.env_kwargs and self.keys is None
        fits = stock and spec.id in CHECKED
        atari = stock and self.noise is None and _is_atari(spec)
        atari = atari and import_module("agog.envs.atari").fits_pool(spec)
        if wanted == "auto" and atari:
            return "ale"
        if wanted == "ale" and not atari:
            raise AgogError(
                "ale serves only ALE/ and NoFrameskip tasks, "
                "without --env-kwargs, --keys or --noise"
            )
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
            return MiniGridPool(self.spec().id, num_envs, seed, self.noise)
        spec = self.spec()
        return import_module("agog.envs.atari").AtariPool(spec, num_envs, threads)

    def layouts(self, envs: VectorEnv) -> tuple[Layout, Layout]:
        """Lay out the observations and actions of what `make_vector` made."""
        return self._layouts(envs.single_observation_space, envs.single_action_space)

    def _layouts(self, space: gym.Space, actions: gym.Space) -> tuple[Layout, Layout]:
        # `make` has left only the chosen parts. Naming them keeps a chosen "mission".
        keys = [*space] if self.keys and isinstance(space, gym.spaces.Dict) else None
        return Layout.of_observations(space, keys), Layout.of_actions(actions)


def _is_registered(name: str) -> bool:
    return name in gym.registry or find_highest_version(*parse_env_id(name)[:2]) is not None


def _is_atari(spec: EnvSpec) -> bool:
    """Whether this is a game whose registration leaves the preprocessing to agog."""
    own_view = spec.namespace != "ALE" and "obs_type" in spec.kwargs
    return spec.entry_point == "ale_py.env:AtariEnv" and not own_view


@cache
def _note_mission_left_out(env: str) -> None:
    logging.getLogger("agog").warning("agog leaves out the 'mission' text of %s", env)
