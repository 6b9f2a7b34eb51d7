"""Writing that a kill or a second process cannot spoil."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agog.checkpoint.partials import clear_partials, partial_of
from agog.errors import AgogError

if TYPE_CHECKING:
    from filelock import BaseFileLock

PATIENCE = 10.0  # seconds, for a reader to let go of a file
CANNOT_SYNC = errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF


def write_atomically(path: Path, data: bytes, previous: Path | None = None) -> None:
    """Replace `path` whole or not at all. The old file becomes `previous`, if that is given."""
    with replacing(path, previous) as partial:
        partial.write_bytes(data)


@contextmanager
def replacing(path: Path, previous: Path | None = None, folder: bool = False) -> Iterator[Path]:
    """Yield an empty file or folder to fill, which then becomes `path`, whole or not at all."""
    try:
        with partial_of(path, folder) as partial:
            yield partial
            if not folder:
                _sync_path(partial, os.O_RDWR)
            elif path.is_dir():
                path.rmdir()  # Windows renames nothing onto a folder, even an empty one
            if previous is not None and path.exists():
                rename(path, previous)
            rename(partial, path)
    except OSError as error:
        if error.errno is None or ".partial" not in str(error.filename or ".partial"):
            raise  # it is about some other file
        raise OSError(error.errno, error.strerror, str(path)) from error
    with suppress(PermissionError):  # Windows opens no folders
        _sync_path(path.parent, os.O_RDONLY)


def sync(handle: int) -> None:
    """Put an open file on the disk, unless its file system has no such thing."""
    try:
        os.fsync(handle)
    except OSError as error:
        if error.errno not in CANNOT_SYNC:
            raise


def lock(folder: Path) -> "BaseFileLock":
    """Become a folder's only writer, until `release`. The system frees it if this process dies."""
    from filelock import FileLock, Timeout  # slow to import, and readers never need it

    held = FileLock(folder / ".lock", timeout=0, thread_local=False)
    try:
        held.acquire()
    except Timeout:
        raise AgogError(f"{folder} already has a writer: it is in use by another process") from None
    clear_partials(folder)
    return held


def _sync_path(path: Path, flags: int) -> None:
    handle = os.open(path, flags)
    try:
        sync(handle)
    finally:
        os.close(handle)


def rename(source: Path, target: Path) -> None:
    """Windows and its network shares refuse while a reader or a virus scanner has either file."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            source.replace(target)
            return
        except OSError as error:
            in_use = isinstance(error, PermissionError) or error.errno == errno.EBUSY
            if not in_use or target.is_dir() or time.monotonic() > deadline:
                raise
        time.sleep(0.02)
