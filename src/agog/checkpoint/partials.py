"""Files that are still being written, and the clearing of those whose writer was killed."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex

NAME = re.compile(r"\.(.+)\.[0-9a-f]{8}\.partial", re.DOTALL)
LETTERS = 50  # kept of the target's name, so that even the longest has room for the rest
STALE_SECONDS = 24 * 3600  # where there are no locks, only age tells that a writer is gone


@contextmanager
def partial_of(path: Path, folder: bool = False) -> Iterator[Path]:
    """Yield a new file or folder beside `path`. Unless it is renamed, it is removed afterwards."""
    clear_partials(path.parent, path.name)
    with ExitStack() as stack:
        while True:
            partial = path.with_name(f".{path.name[:LETTERS]}.{token_hex(4)}.partial")
            (partial.mkdir if folder else partial.touch)(exist_ok=False)
            stack.callback(_remove, partial)
            with suppress(BlockingIOError, FileNotFoundError):  # cleared before it was locked
                _lock(partial, stack)
                partial.stat()
                break
        yield partial


def clear_partials(folder: Path, name: str | None = None) -> None:
    """Remove what dead writers left in `folder`: all of it, or that for the file of this name."""
    for path in folder.glob(".*.partial"):
        match = NAME.fullmatch(path.name)
        if match and (name is None or match[1][:LETTERS] == name[:LETTERS]):
            with suppress(OSError), ExitStack() as stack:
                if _lock(path, stack) or time.time() - path.stat().st_mtime > STALE_SECONDS:
                    _remove(path)


def _lock(path: Path, stack: ExitStack) -> bool:
    """Lock until `stack` closes or the process dies. Returns false where there are no locks."""
    try:
        import fcntl

        handle = os.open(path, (os.O_RDONLY if path.is_dir() else os.O_RDWR) | os.O_NOFOLLOW)
        stack.callback(os.close, handle)
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError):
        raise
    except (ImportError, OSError):
        return False
    return True


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
