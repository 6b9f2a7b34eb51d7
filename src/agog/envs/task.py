"""A task as a user gives it, and the environments that are made from it."""

import json
import logging
import reprlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from agog.envs.chosen import Chosen, Plain, mark_picture
from agog.envs.facts import Facts, facts_of
from agog.envs.faults import blaming, close_quietly
from agog.envs.given import GivenEnvs
from agog.envs.masks import with_masks
from agog.envs.minigrid_pool import CHECKED, MiniGridPool
from agog.envs.noisy_env import NoisyEnv
from agog.envs.pettingzoo import AgentRows, as_parallel, has_agents
from agog.envs.pool import EnvPool, PoolId, PoolOfOne
from agog.envs.registry import find, is_atari
from agog.envs.serial import SerialEnvs
from agog.envs.success_reward import SuccessReward, SuccessRewards
from agog.envs.workers import WorkerEnvs
from agog.errors import AgogError
from agog.settings import checked
from agog.spaces import Layout, is_minigrid

BACKENDS = ("auto", "gymnasium", "envpool", "ale")
OBJECT = "$object"  # marks, in a description, an argument that JSON cannot hold
_MADE = (gym.Env, VectorEnv)


@dataclass(frozen=True)
class Task:
    """An environment as a user gives it. `Task.of` takes every form.

    Attributes:
        env: A registered id, `module:Id` where importing the module registers it,
            `module:callable` or `envpool:Id`. Unless the task is `named`, only a name to show.
        env_kwargs: Passed to the environment.
        noise: A kind of noise to add.
        keys: The parts of a Dict or Tuple observation to use.
        sparse: Pay only the env's success flag. A string is its key in `info`.
        named: Whether `describe` says all. If not, the env must be given again.
        source: What was given, where the task is not `named`.
    """

    env: str
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    noise: str | None = None
    keys: Sequence[str] | None = None
    sparse: bool | str = False
    named: bool = True
    source: Any = field(default=None, compare=False, repr=False)

    @classmethod
    def of(
        cls,
        env: Any,
        env_kwargs: dict[str, Any] | None = None,
        noise: str | None = None,
        keys: Sequence[str] | None = None,
        sparse: bool | str = False,
    ) -> "Task":
        """The task of a name, a class, a factory, an env, or a vector environment."""
        if not isinstance(kwargs := {} if env_kwargs is None else env_kwargs, dict):
            raise AgogError(f"env_kwargs must be a dict, not {reprlib.repr(kwargs)}")
        _check_source(env, kwargs)
        named = isinstance(env, str) and _is_json(kwargs)
        return cls(_name(env), kwargs, noise, keys, sparse or False, named, None if named else env)

    def describe(self) -> dict[str, Any]:
        """The task as JSON, from which `Task(**description)` rebuilds it."""
        told = {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.repr}
        told["env_kwargs"] = {
            key: value if _is_json(value) else {OBJECT: reprlib.repr(value)}
            for key, value in self.env_kwargs.items()
        }
        return told

    @property
    def bare_name(self) -> str:
        """The name without its module, which is the same however the env is given."""
        return self.env.rpartition(":")[2]

    @property
    def threshold(self) -> float | None:
        """The registered reward threshold, which says nothing of a `sparse` reward."""
        return None if self.sparse else self._facts.threshold

    @property
    def time_limit(self) -> int | None:
        """The limit that is put on an episode's steps. An env may have one of its own."""
        return self._facts.time_limit

    @property
    def fixed_envs(self) -> int | None:
        """How many envs there are, where the user has made them."""
        return self._facts.fixed_envs

    @property
    def suits_workers(self) -> bool:
        return not (self.fixed_envs or self._facts.has_agents)

    @cached_property
    def _facts(self) -> Facts:
        if isinstance(found := self._found(), EnvSpec):
            limit = self.env_kwargs.get("max_episode_steps") or found.max_episode_steps
            return Facts(found.reward_threshold, limit if limit and limit > 0 else None)
        if isinstance(found, PoolId):
            with blaming(f"cannot make {self.env}"):
                return found.facts(self.env_kwargs)
        if isinstance(found, _MADE):
            facts = facts_of(found)
            return facts._replace(fixed_envs=facts.fixed_envs or 1)
        with ExitStack() as made, blaming(f"cannot make {self.env}"):
            made.callback(close_quietly, env := self._built(found), self.env)
            return facts_of(env)

    def _found(self) -> Any:
        """A registration, a `PoolId`, a callable, an env or a vector environment."""
        if not self.named and self.source is None:
            self.check_kwargs("give the env and its env_kwargs again, from Python")
            raise AgogError(
                f"this run's environment, {self.env}, was given as a Python object, which its "
                "folder does not hold. Give it again: to agog.train or agog.evaluate, or to a "
                "command as module:callable"
            )
        found = self.env if self.named else self.source
        _check_source(found := find(found) if isinstance(found, str) else found, self.env_kwargs)
        return found

    def check_kwargs(self, advice: str) -> None:
        """Raise if `describe` had to leave out one of the env's arguments."""
        for key, value in self.env_kwargs.items():
            if isinstance(value, dict) and OBJECT in value:
                raise AgogError(f"the run's env_kwargs held an object as {key!r}: {advice}")

    def spec(self) -> EnvSpec:
        """Find the registration, or raise with the nearest names."""
        if not isinstance(found := self._found(), EnvSpec):
            raise AgogError(f"{self.env} is not a registered id")
        return found

    def make(self, **kwargs: Any) -> gym.Env:
        """Make one env of the reference implementation, without the parts that agog leaves out."""
        env = self._make(**kwargs)
        return SuccessReward(env, self.sparse) if self.sparse else env

    def _make(self, **kwargs: Any) -> gym.Env:
        found = self._found()
        with ExitStack() as unfinished, blaming(f"cannot make {self.env}"):
            if (env := self._built(found, **kwargs)) is not found:
                unfinished.callback(close_quietly, env, self.env)
            if isinstance(env, VectorEnv):
                raise AgogError("one env is needed here, and this is a vector environment")
            if has_agents(env):
                raise AgogError("an env of one agent is needed here, and this is PettingZoo's")
            env = self._wrapped(_Lent(env) if env is found else env)
            unfinished.pop_all()
        return env

    def _built(self, found: Any, **kwargs: Any) -> Any:
        options = {**self.env_kwargs, **kwargs}
        if isinstance(found, EnvSpec):
            options = {"disable_env_checker": True, **options}
            if is_atari(found) and "obs_type" not in options:
                return import_module("agog.envs.atari").make_game(found, options)
            return gym.make(found, **options)
        if isinstance(found, PoolId):
            return PoolOfOne(found, options)
        env = found if isinstance(found, _MADE) else found(**options)
        if has_agents(env):
            return as_parallel(env)
        if not isinstance(env, _MADE):
            raise AgogError(f"it returned {reprlib.repr(env)}, not a gymnasium.Env")
        return env

    def _wrapped(self, env: gym.Env) -> gym.Env:
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), gym.Space):
                raise AgogError(f"its {name} is missing, or is not one of Gymnasium's spaces")
        env = with_masks(env)
        if (keys := self._keys(env.observation_space)) is not None:
            env = Chosen(env, keys)
            mark_picture(env.observation_space, lambda: env.reset(seed=0)[0])
        return env if self.noise is None else NoisyEnv(Plain(env), self.noise)

    def _keys(self, space: Any) -> Sequence[str] | None:
        """The parts of the env's own observations to keep."""
        keys = [self.keys] if isinstance(self.keys, str) else self.keys
        if keys is None and is_minigrid(space):
            keys = [key for key in space if key != "mission"]
            if "mission" in space.spaces:
                _note_mission_left_out(self.env)
        elif keys is not None and self.noise and not isinstance(space, gym.spaces.Dict):
            keys = [str(key).removeprefix("signal.") for key in keys]  # their names under noise
        return keys

    def backend(self, wanted: str = "auto") -> str:
        """Settle the back end. The fast ones serve only what is checked against the reference."""
        checked("backend", wanted, str, choices=BACKENDS)
        spec, package = self._found(), self.env.rpartition(":")[0].partition(".")[0]
        if isinstance(spec, PoolId):
            if wanted not in ("auto", "envpool"):
                raise AgogError(f"{self.env} is envpool's own version, and runs only there")
            return "envpool"
        # Any other module may have registered something else under a known id.
        stock = package in ("", "minigrid", "ale_py") and not self.env_kwargs and self.keys is None
        fits = stock and isinstance(spec, EnvSpec) and spec.id in CHECKED
        atari = stock and self.noise is None and is_atari(spec)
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
                + ". Its own version of any task is named envpool:ID"
            )
        return wanted

    def make_vector(
        self,
        num_envs: int | Callable[[Layout, Layout], int],
        seed: int,
        backend: str = "gymnasium",
        threads: int = 1,
        workers: int = 0,
    ) -> VectorEnv:
        """Make a next-step vector environment. Pass the same `seed` to its `reset`.

        `num_envs` may be a function of the layouts of the observations and the actions;
        `fixed_envs` overrules it. An `info` maps each key that any env gave to a list of every
        env's value, or None. `workers` are processes on the back end "gymnasium", and threads on
        the others.
        """
        checked("workers", workers, int, high=1024)
        if workers and not self.suits_workers:
            raise AgogError("--workers needs an id, a class or a factory of one gymnasium.Env")
        backend = "envpool" if isinstance(self._found(), PoolId) else backend
        envs = self._vector(num_envs, seed, backend, threads, workers)
        return SuccessRewards(envs, self.sparse, backend != "gymnasium") if self.sparse else envs

    def _vector(self, num_envs: Any, seed: int, backend: str, threads: int, workers: int) -> Any:
        found = self._found()
        if self._facts.has_agents:

            def rows(*spaces: gym.Space) -> int:
                return num_envs(*self._layouts(*spaces)) if callable(num_envs) else num_envs

            with blaming(f"cannot make {self.env}"):
                return AgentRows(partial(self._built, found), rows, self._keys, self.noise)
        if self.fixed_envs and (isinstance(found, VectorEnv) or callable(found)):
            with blaming(f"cannot make {self.env}"):
                inner = self._built(found)
                keys = self._keys(inner.single_observation_space)
                return GivenEnvs(inner, keys, self.noise, owned=inner is not found)
        if backend == "gymnasium":

            def count(first: gym.Env) -> int:
                layouts = self._layouts(first.observation_space, first.action_space)
                return self.fixed_envs or (num_envs(*layouts) if callable(num_envs) else num_envs)

            if workers:  # they are spared finding the name again
                return WorkerEnvs(replace(self, named=False, source=found)._make, count, workers)
            return SerialEnvs(self._make, count)
        if callable(num_envs):
            with closing(self._vector(1, seed, backend, 1, 0)) as one:
                num_envs = num_envs(*self.layouts(one))
        if isinstance(found, PoolId):
            with blaming(f"cannot make {self.env}"):
                pool = found.make(num_envs, workers or threads, seed, self.env_kwargs)
                return EnvPool(pool, seed, self._keys, self.noise)
        if backend == "envpool":
            return MiniGridPool(found.id, num_envs, seed, self.noise, workers or 1)
        return import_module("agog.envs.atari").AtariPool(found, num_envs, workers or threads)

    def layouts(self, envs: VectorEnv) -> tuple[Layout, Layout]:
        """Lay out the observations and actions of what `make_vector` made."""
        return self._layouts(envs.single_observation_space, envs.single_action_space)

    def _layouts(self, space: gym.Space, actions: gym.Space) -> tuple[Layout, Layout]:
        # `make` has left only the chosen parts. Naming them keeps a chosen "mission".
        keys = [*space] if self.keys and isinstance(space, gym.spaces.Dict) else None
        return Layout.of_observations(space, keys), Layout.of_actions(actions)


class _Lent(gym.Wrapper):
    """An env that its user made, and will close."""

    def close(self) -> None:
        pass


def _check_source(env: Any, kwargs: dict[str, Any]) -> None:
    if has_agents(env):
        raise AgogError("give the function that makes this PettingZoo env: agog makes several")
    if isinstance(env, _MADE) and kwargs:
        raise AgogError("env_kwargs cannot reach an environment that is already made")
    if not isinstance(env, (str, EnvSpec, PoolId, *_MADE)) and not callable(env):
        raise AgogError(
            "an environment is an id, a class, a function that makes one, a gymnasium.Env or a "
            f"gymnasium.vector.VectorEnv, not {type(env).__name__} {reprlib.repr(env)}"
        )


def _name(env: Any) -> str:
    while isinstance(env, partial):
        env = env.func
    if isinstance(env, _MADE):
        env = getattr(env.unwrapped, "spec", None) or type(env.unwrapped)
    if isinstance(env, str | EnvSpec):
        return env if isinstance(env, str) else env.id
    return getattr(env, "__name__", type(env).__name__).strip("<>")


def _is_json(value: Any) -> bool:
    with suppress(TypeError, ValueError):
        return bool(json.dumps(value))
    return False


@cache
def _note_mission_left_out(env: str) -> None:
    logging.getLogger("agog").warning("agog leaves out the 'mission' text of %s", env)
