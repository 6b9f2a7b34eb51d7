"""The one way to save state, and to check what is read back. Loading runs no code."""

from agog.checkpoint.disk import lock, replacing, sync, write_atomically
from agog.checkpoint.files import check_version, dumps, load, load_json, loads, save, save_json
from agog.checkpoint.forms import COUNT, Array, Either, confirm, expect, naming, reading, within
from agog.checkpoint.state import Stateful, capture, restored

__all__ = [
    "COUNT",
    "Array",
    "Either",
    "Stateful",
    "capture",
    "check_version",
    "confirm",
    "dumps",
    "expect",
    "load",
    "load_json",
    "loads",
    "lock",
    "naming",
    "reading",
    "replacing",
    "restored",
    "save",
    "save_json",
    "sync",
    "within",
    "write_atomically",
]
