"""Saving under kills, beside other writers, and on file systems that do less than Linux's own."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from agog import checkpoint
from agog.checkpoint import disk

KILLED = """
import os, sys, pathlib, agog.checkpoint
for name, folder in ("a", False), ("b", False), ("c", True):
    (held := agog.checkpoint.replacing(pathlib.Path(sys.argv[1], name), folder=folder)).__enter__()
    globals()[name] = held
os._exit(9)
"""


def targets(folder):
    return sorted(path.name.split(".")[1] for path in folder.glob(".*.partial"))


def test_what_a_killed_writer_left_is_cleared_and_nothing_else(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path])
    assert targets(tmp_path) == ["a", "b", "c"]
    own = [tmp_path / name for name in ("a.partial", ".mine.partial", ".mine.my_draft.partial")]
    for path in own:
        path.touch()
    checkpoint.write_atomically(tmp_path / "a", b"new")
    assert targets(tmp_path) == ["b", "c", "mine", "mine"]
    with checkpoint.replacing(tmp_path / "a") as live:
        live.write_bytes(b"last")
        checkpoint.write_atomically(tmp_path / "a", b"between")
        checkpoint.lock(tmp_path).release()
    assert (tmp_path / "a").read_bytes() == b"last"
    assert sorted(tmp_path.glob("*.partial")) == sorted(own)


def test_without_locks_only_an_old_partial_is_cleared(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fcntl", None)
    old, new = tmp_path / ".a.0123abcd.partial", tmp_path / ".a.4567abcd.partial"
    old.touch(), new.touch(), os.utime(old, (0, 0))
    checkpoint.write_atomically(tmp_path / "a", b"")
    assert list(tmp_path.glob("*.partial")) == [new]


def failing(real, code, times):
    left = iter(range(times))

    def call(*args):
        if next(left, None) is not None:
            raise OSError(code, os.strerror(code))
        return real(*args)

    return call


@pytest.mark.parametrize("code", [errno.EACCES, errno.EBUSY])
def test_a_rename_waits_for_a_reader_but_not_for_ever(tmp_path, monkeypatch, code):
    path, previous = tmp_path / "a", tmp_path / "b"
    path.write_bytes(b"1")
    monkeypatch.setattr(Path, "replace", failing(Path.replace, code, 3))
    checkpoint.write_atomically(path, b"2", previous)
    monkeypatch.setattr(Path, "replace", failing(Path.replace, code, 10**6))
    monkeypatch.setattr(disk, "PATIENCE", 0.05)
    with pytest.raises(OSError, match=str(path)):
        checkpoint.write_atomically(path, b"3", previous)
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {"a": b"2", "b": b"1"}


def test_a_disk_that_cannot_sync_is_used_and_one_that_fails_to_is_not(tmp_path, monkeypatch):
    path = tmp_path / ("long" * 63)
    monkeypatch.setattr(os, "fsync", failing(os.fsync, errno.EINVAL, 2))
    checkpoint.write_atomically(path, b"1")
    monkeypatch.setattr(os, "fsync", failing(os.fsync, errno.EIO, 1))
    with pytest.raises(OSError, match="Input/output"):
        checkpoint.write_atomically(path, b"2")
    assert path.read_bytes() == b"1"
