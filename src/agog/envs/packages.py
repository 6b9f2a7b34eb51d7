"""Finds the installed packages that register an id which Gymnasium does not know yet."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path

PATIENCE = 20  # seconds for a package to be imported
ASK = (
    "import sys, importlib, gymnasium as gym; importlib.import_module(sys.argv[1]); "
    "sys.exit(not any(sys.argv[2] in (key, key.rpartition('-v')[0]) for key in gym.registry))"
)


def homes_of(name: str) -> list[str]:
    """The names with a prefix under which this id can be made.

    A package is run only if it depends on gymnasium and its source seems to register the id, and
    then in a process of its own.
    """
    homes = [each for each in _dependents() if _mentions(each, name) and _registers(each, name)]
    with suppress(ImportError):
        homes += ["envpool"] * (name in import_module("envpool").list_all_envs())
    return [f"{home}:{name}" for home in homes]


def _dependents() -> list[str]:
    """The top-level modules of those distributions. One that is imported has registered its ids."""
    names: set[str] = set()
    for package in metadata.distributions():
        needs = (need for need in package.requires or () if "extra" not in need.partition(";")[2])
        if any(re.match(r"gymnasium(?![\w.-])", need, re.IGNORECASE) for need in needs):
            names.add(package.name.lower().replace("-", "_"))  # an editable one lists no sources
            names.update(file.parts[0].removesuffix(".py") for file in package.files or ())
    return sorted(name for name in names - sys.modules.keys() if name.isidentifier())


def _mentions(module: str, name: str) -> bool:
    # Ids are often put together in a loop, so only a string that starts alike is looked for.
    start = re.compile(rb"""["']""" + re.escape(re.split(r"(?<=\w\w)[^A-Za-z]", name)[0].encode()))
    return any(b"entry_point" in text and start.search(text) for text in _sources(module))


def _sources(module: str) -> Iterator[bytes]:
    with suppress(ImportError, OSError, ValueError):
        if spec := find_spec(module):
            folders = map(Path, spec.submodule_search_locations or ())
            files = [file for folder in folders for file in folder.rglob("*.py")]
            yield from (file.read_bytes() for file in files or [Path(str(spec.origin))])


def _registers(module: str, name: str) -> bool:
    command = [sys.executable, "-c", f"import sys; sys.path[:] = {[*map(str, sys.path)]}; {ASK}"]
    with suppress(subprocess.TimeoutExpired):
        asked = subprocess.run([*command, module, name], capture_output=True, timeout=PATIENCE)
        return asked.returncode == 0
    return False
