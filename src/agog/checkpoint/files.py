"""Versioned files: arrays and JSON in safetensors, with a checksum; or JSON alone."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from agog.checkpoint.disk import write_atomically
from agog.checkpoint.forms import FAULTS, expect, reading
from agog.checkpoint.migrations import migrate
from agog.errors import AgogError


def dumps(kind: str, version: int, state: Mapping[str, Any]) -> bytes:
    """Encode captured state as a file of this kind and format version."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: Any) -> dict[str, str]:
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")
        if arrays[name].dtype.kind not in "biufc":
            raise AgogError(
                f"cannot save a {type(value).__name__} of {arrays[name].dtype}: state is made of "
                "arrays of numbers, numbers, text, and lists and dicts of these"
            )
        return {"$array": name}

    text = json.dumps({"kind": kind, "version": version, "state": state}, default=set_aside)
    arrays["json"] = np.frombuffer(text.encode(), np.uint8)
    arrays["checksum"] = np.array(_checksum(arrays), np.uint32)
    return safetensors.numpy.save(arrays)


def loads(kind: str, version: int, data: bytes, source: object = "the file") -> dict[str, Any]:
    """Decode what `dumps` wrote and migrate it. Raises if damaged, newer or of another kind."""
    try:
        arrays = safetensors.numpy.load(data)
        if arrays.pop("checksum") != _checksum(arrays):
            raise ValueError("its checksum is wrong")
        content = json.loads(
            arrays["json"].tobytes(),
            object_hook=lambda node: arrays[node["$array"]] if "$array" in node else node,
        )
    except (*FAULTS, SafetensorError, ValueError) as error:
        raise AgogError(f"{source} is damaged, or is not an agog {kind} ({error})") from error
    with reading(source):
        expect(content, {"kind": str})
        if content["kind"] != kind:
            raise AgogError(f"{source} is an agog {content['kind']}, not a {kind}")
        check_version(content["version"], version, source)
        expect(content, {"state": {}})
        migrate(kind, content["state"], content["version"], version)
    return content["state"]


def save(path: str | os.PathLike, kind: str, version: int, state: Mapping[str, Any]) -> None:
    """Write captured state to `path`, atomically."""
    write_atomically(Path(path), dumps(kind, version, state))


def load(path: str | os.PathLike, kind: str, version: int, form: Any = object) -> dict[str, Any]:
    """Read what `save` wrote, or raise if it has not this form."""
    state = loads(kind, version, Path(path).read_bytes(), path)
    with reading(path):
        expect(state, form)
    return state


def save_json(path: Path, version: int, content: Mapping[str, Any], indent: Any = None) -> None:
    """Write a file that people and other programs read too, atomically."""
    write_atomically(path, json.dumps({"version": version, **content}, indent=indent).encode())


def load_json(path: Path, version: int, form: Any, remedy: str = "") -> dict[str, Any]:
    """Read what `save_json` wrote, or raise if it is newer or has not this form."""
    with reading(path, remedy):
        content = json.loads(path.read_bytes())
        check_version(content["version"], version, path)
        expect(content, form)
    return content


def check_version(found: Any, newest: int, source: object) -> None:
    expect(found, range(1, 2**31), "version")
    if found > newest:
        raise AgogError(
            f"{source} has format version {found}, but this agog reads up to "
            f"version {newest}: it was written by a newer agog"
        )


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, total)
    return total
