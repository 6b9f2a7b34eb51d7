"""The one way to save state: arrays and JSON in a safetensors file. Loading runs no code."""

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from secrets import token_hex
from typing import Any, ClassVar

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from agog.errors import AgogError
from agog.transitions import to_numpy


class Stateful:
    """An object whose changing state is the attributes that `saved` names, in it and its bases.

    They may be arrays, numbers, NumPy generators, PyTorch modules, other Statefuls, and
    dataclasses, lists and dicts of these. Override `state` and `restore` for anything else.
    """

    saved: ClassVar[tuple[str, ...]] = ()

    def state(self) -> dict[str, Any]:
        return {name: capture(getattr(self, name)) for name in self._saved_names()}

    def restore(self, state: Mapping[str, Any]) -> None:
        for name in self._saved_names():
            setattr(self, name, restored(getattr(self, name), state[name]))

    def _saved_names(self) -> list[str]:
        return [name for base in type(self).__mro__ for name in vars(base).get("saved", ())]


def capture(value: Any) -> Any:
    """Return the state of `value` as nested arrays and JSON values. Arrays are not copied."""
    if isinstance(value, Stateful):
        return value.state()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if hasattr(value, "state_dict"):
        return capture(value.state_dict())
    if is_dataclass(value):
        return {entry.name: capture(getattr(value, entry.name)) for entry in fields(value)}
    if isinstance(value, Mapping):
        return {key: capture(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [capture(item) for item in value]
    if hasattr(value, "detach"):
        return to_numpy(value)
    return value.item() if isinstance(value, np.generic) else value


def restored(value: Any, state: Any) -> Any:
    """Load `state` into a freshly built `value`, and return it or its replacement."""
    if isinstance(value, Stateful):
        value.restore(state)
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif hasattr(value, "state_dict"):
        value.load_state_dict(restored(dict(value.state_dict()), state))
    elif is_dataclass(value):
        for entry in fields(value):
            setattr(value, entry.name, restored(getattr(value, entry.name), state[entry.name]))
    elif isinstance(value, dict):
        return {key: restored(value.get(key), item) for key, item in state.items()}
    elif isinstance(value, list | tuple) and len(value) == len(state):
        return type(value)(map(restored, value, state))
    elif hasattr(value, "detach"):
        return value.new_tensor(state)
    else:
        return state.copy() if isinstance(state, np.ndarray) else state
    return value


def dumps(kind: str, version: int, state: Mapping[str, Any]) -> bytes:
    """Encode captured state as a file of this kind and format version."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(array: np.ndarray) -> dict[str, str]:
        name = str(len(arrays))
        arrays[name] = np.asarray(array, order="C")
        return {"$array": name}

    text = json.dumps({"kind": kind, "version": version, "state": state}, default=set_aside)
    arrays["json"] = np.frombuffer(text.encode(), np.uint8)
    arrays["checksum"] = np.array(_checksum(arrays), np.uint32)
    return safetensors.numpy.save(arrays)


def loads(kind: str, version: int, data: bytes, source: object = "the file") -> dict[str, Any]:
    """Decode what `dumps` wrote, or raise if it is damaged, newer or of another kind."""
    try:
        arrays = safetensors.numpy.load(data)
        if arrays.pop("checksum") != _checksum(arrays):
            raise ValueError("its checksum is wrong")
        content = json.loads(
            arrays["json"].tobytes(),
            object_hook=lambda node: arrays[node["$array"]] if "$array" in node else node,
        )
    except (SafetensorError, KeyError, ValueError) as error:
        raise AgogError(f"{source} is damaged, or is not an agog {kind} ({error})") from error
    if content["kind"] != kind:
        raise AgogError(f"{source} is an agog {content['kind']}, not a {kind}")
    if content["version"] > version:
        raise AgogError(
            f"{source} has format version {content['version']}, but this agog reads up to "
            f"version {version}: it was written by a newer agog"
        )
    return content["state"]


def save(path: str | os.PathLike, kind: str, version: int, state: Mapping[str, Any]) -> None:
    """Write captured state to `path`, atomically."""
    write_atomically(Path(path), dumps(kind, version, state))


def load(path: str | os.PathLike, kind: str, version: int) -> dict[str, Any]:
    """Read what `save` wrote."""
    return loads(kind, version, Path(path).read_bytes(), path)


def write_atomically(path: Path, data: bytes, previous: Path | None = None) -> None:
    """Replace `path` whole or not at all. The old file becomes `previous`, if that is given."""
    temporary = path.with_name(f".{path.name}.{token_hex(4)}.partial")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if previous is not None and path.exists():
            path.replace(previous)
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, total)
    return total
