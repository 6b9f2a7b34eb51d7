"""Finds what an environment's name stands for."""

from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from operator import attrgetter
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id

from agog.envs.faults import blaming
from agog.envs.packages import homes_of
from agog.envs.pool import PoolId
from agog.errors import AgogError, require, unknown


def find(env: str) -> Any:
    """Return a registration, a `PoolId` or a module's own object, or raise with a better name."""
    module, _, name = env.rpartition(":")
    if module == "envpool":
        if name not in (names := require("envpool", "envpool").list_all_envs()):
            raise unknown("environment in envpool", name, names)
        return PoolId(name)
    with blaming(f"cannot load the environment {env!r}"):
        if module:
            imported = import_module(module)
            with suppress(AttributeError):
                if name not in gym.registry and not _is_registered(name):
                    return attrgetter(name)(imported)
        elif name.startswith("ALE/") or ("NoFrameskip" in name and not _is_registered(name)):
            require("ale_py", "atari")
        elif name.startswith("agog/"):
            for worlds in ("worlds", "puzzles", "attention", "job_shop"):
                import_module(f"agog.envs.{worlds}")
        else:
            for package in ("minigrid", "ale_py"):
                if not _is_registered(name) and find_spec(package):
                    import_module(package)
        namespace, stem, version = parse_env_id(name)
    if version is None and name not in gym.registry:
        name = f"{name}-v{find_highest_version(namespace, stem)}"
    if name in gym.registry:
        return gym.registry[name]
    if homes := homes_of(given := env.rpartition(":")[2]):
        raise AgogError(f"unknown environment {given!r}. Name its package: {' or '.join(homes)}")
    own = [key for key, value in vars(imported).items() if callable(value)] if module else []
    raise unknown("environment", given, [*gym.registry, *own])


def is_atari(spec: Any) -> bool:
    """Whether this is a game whose registration leaves the preprocessing to agog."""
    if not isinstance(spec, EnvSpec):
        return False
    own_view = spec.namespace != "ALE" and "obs_type" in spec.kwargs
    return spec.entry_point == "ale_py.env:AtariEnv" and not own_view


def _is_registered(name: str) -> bool:
    return name in gym.registry or find_highest_version(*parse_env_id(name)[:2]) is not None
