"""Lets Numba's cached functions be defined where neither the install nor the home is writable."""

import os
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

SETTING = "NUMBA_CACHE_DIR"


def settle_code_cache() -> None:
    """If Numba has nowhere to cache, give it a private folder, or else let it do without."""
    beside = Path(__file__).parents[1] / "__pycache__"
    usual = os.environ.get(SETTING), str(beside), _user_cache()
    if any(folder and _is_writable(folder) for folder in usual):
        return
    if (folder := _private_folder()) is None:
        _make_caching_optional()
        return
    os.environ[SETTING] = str(folder)
    if "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()


def _user_cache() -> str:
    """Where Numba would look. Asking it would make `agog --help` wait for its import."""
    usual = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME", "~/.cache")
    home = "~/Library/Caches" if sys.platform == "darwin" else usual
    return os.path.expanduser(Path(home, "numba"))  # noqa: PTH111, since Path's raises without a home


def _is_writable(folder: str | Path) -> bool:
    with suppress(OSError):
        Path(folder).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return True
    return False


def _private_folder() -> Path | None:
    """A cache is code, so nobody else must be able to write in it or to swap it for another."""
    with suppress(OSError, AttributeError):  # Windows has no user ids to check
        folder = Path(tempfile.gettempdir()).resolve() / f"agog-numba-{os.getuid()}"
        if all(map(_holds_safely, folder.parents)):
            folder.mkdir(0o700, exist_ok=True)
            found = folder.lstat()
            if (found.st_uid, found.st_mode) == (
                os.getuid(),
                stat.S_IFDIR | 0o700,
            ) and _is_writable(folder):
                return folder
    return None


def _holds_safely(parent: Path) -> bool:
    found = parent.stat()
    open_to_others = found.st_mode & 0o022 and not found.st_mode & stat.S_ISVTX
    return found.st_uid in (0, os.getuid()) and not open_to_others


def _make_caching_optional() -> None:
    from numba.core.dispatcher import Dispatcher

    enable = Dispatcher.enable_caching

    def enable_if_possible(self: Any) -> None:
        with suppress(RuntimeError):
            enable(self)

    Dispatcher.enable_caching = enable_if_possible  # type: ignore[method-assign]
