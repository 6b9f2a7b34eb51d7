"""Writing that a kill or a second process cannot spoil."""

import os
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING

from agog.errors import AgogError

if TYPE_CHECKING:
    from filelock import BaseFileLock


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


def lock(folder: Path) -> "BaseFileLock":
    """Become a folder's only writer, until `release`. The system frees it if this process dies."""
    from filelock import FileLock, Timeout  # slow to import, and readers never need it

    held = FileLock(folder / ".lock", timeout=0, thread_local=False)
    try:
        held.acquire()
    except Timeout:
        raise AgogError(f"{folder} already has a writer: it is in use by another process") from None
    return held
