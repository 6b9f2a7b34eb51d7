"""Reads what a user asks of `train`, as keywords and as a config file, into one checked form."""

import json
import os
import tomllib
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from agog.errors import AgogError
from agog.settings import read_count

_PATH, _FLAG = ((str, os.PathLike), "a path"), (bool, "true or false")
_TEXT, _KEYS = (str, "text"), ((str, list, tuple), "a list of keys")
_CLASS, _NUMBER = ((str, type), "a name, module:Class or a class"), (Real, "a number")
# Each option of `agog train`, with the types that it takes.
OPTIONS: dict[str, tuple[Any, str]] = {
    "env": (object, ""),
    **dict.fromkeys(("agent", "reward", "network", "encoder"), _CLASS),
    **dict.fromkeys(("seed", "threads", "workers"), _NUMBER),
    **dict.fromkeys(("minutes", "until_success", "until_return"), _NUMBER),
    "steps": ((str, Real), "a number"),
    "success": ((str, Real), "info:KEY, 'terminated' or a return"),
    "sparse": ((bool, str), "true, false or a key of info"),
    **dict.fromkeys(("noise", "backend", "device"), _TEXT),
    **dict.fromkeys(("history", "tensorboard", "action_masks", "json"), _FLAG),
    **dict.fromkeys(("keys", "bonus_keys"), _KEYS),
    **dict.fromkeys(("out", "resume"), _PATH),
    "env_kwargs": ((str, Mapping), "a table of names and values"),
    "set": (Mapping, "a table of settings' names and values"),
}


def gather(keywords: Mapping[str, Any], config: str | os.PathLike | None = None) -> dict[str, Any]:
    """The options that were given, over those of the file. None means not given.

    A name that is not in `OPTIONS` may be a setting, which only the agent and the reward can tell.
    """
    given, filed = _checked(keywords), {} if config is None else _read(config)
    if given.keys() & (goals := {"until_success", "until_return"}):
        filed = {name: filed[name] for name in filed.keys() - goals}
    overruled = given.get("set", {}).keys() - OPTIONS.keys()
    filed = {name: value for name, value in filed.items() if name not in overruled}
    return {**filed, **given, "set": {**filed.get("set", {}), **given.get("set", {})}}


def read_env_kwargs(kwargs: str | Mapping[str, Any]) -> dict[str, Any]:
    try:
        found = json.loads(kwargs) if isinstance(kwargs, str) else kwargs
    except ValueError as error:
        raise AgogError(f"--env-kwargs is not valid JSON: {error}") from error
    if not isinstance(found, Mapping):
        raise AgogError("--env-kwargs must be a JSON object, such as '{\"size\": 8}'")
    return _plain(found)


def read_keys(keys: Any) -> list[Any]:
    return keys.split(",") if isinstance(keys, str) else list(keys)


def _read(path: str | os.PathLike) -> dict[str, Any]:
    if not isinstance(path, _PATH[0]):
        raise AgogError(f"config must be the path of a TOML file, not {path!r}")
    try:
        table = tomllib.loads(Path(path).read_text("utf-8-sig"))
        options = {name.replace("-", "_"): value for name, value in table.items()}
        tables = {name for name in options if isinstance(options[name], dict)} - {"env_kwargs"}
        settings: dict[str, Any] = {}
        for name in sorted(tables):
            inner = options.pop(name)
            settings |= _dotted(inner if name in ("set", "settings") else {name: inner})
        return _checked({"set": settings, **options})
    except (OSError, ValueError) as error:
        raise AgogError(f"cannot use the config {path}: {error}") from error


def _dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads `reward.name = 1` as a table within a table."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        inner = _dotted(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{name}.{key}".rstrip(".").replace("-", "_"): inner[key] for key in inner}
    return flat


def _checked(given: Mapping[str, Any]) -> dict[str, Any]:
    options = _plain({name: value for name, value in given.items() if value is not None})
    if type(options.get("device")).__module__ == "torch":
        options["device"] = str(options["device"])
    for name in options.keys() & OPTIONS.keys():
        kinds, wanted = OPTIONS[name]
        if not isinstance(options[name], kinds):
            raise AgogError(f"{name} must be {wanted}, not {options[name]!r}")
    readers: dict[str, Any] = {
        "steps": lambda steps: read_count(str(steps)),
        "success": str,
        "env_kwargs": read_env_kwargs,
        "keys": read_keys,
        "bonus_keys": read_keys,
        "set": _plain,
    }
    return {name: readers[name](v) if name in readers else v for name, v in options.items()}


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """A sweep often draws its values from NumPy."""
    return {name: v.item() if isinstance(v, np.generic) else v for name, v in values.items()}
