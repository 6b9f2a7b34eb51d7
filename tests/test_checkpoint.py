import errno
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agog import AgogError, checkpoint

STATE = {"numbers": np.arange(6.0).reshape(2, 3), "nested": [{"big": 2**100}, None]}
DATA = checkpoint.dumps("thing", 2, STATE)


def test_state_comes_back_whole():
    state = checkpoint.loads("thing", 2, DATA)
    assert np.array_equal(state["numbers"], STATE["numbers"]) and state["nested"] == STATE["nested"]


@given(st.integers(0, len(DATA) - 1), st.integers(1, 255), st.booleans())
def test_any_damage_is_refused(position, flip, cut):
    data = bytearray(DATA[:position] if cut else DATA)
    if not cut:
        data[position] ^= flip
    with pytest.raises(AgogError, match="damaged"):
        checkpoint.loads("thing", 2, bytes(data))


def test_newer_and_other_files_are_refused_by_name():
    with pytest.raises(AgogError, match=r"version 2.*up to version 1"):
        checkpoint.loads("thing", 1, DATA)
    with pytest.raises(AgogError, match="an agog thing, not a widget"):
        checkpoint.loads("widget", 2, DATA)


def test_a_full_disk_surfaces_and_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "file"
    checkpoint.save(path, "thing", 1, {"old": True})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        checkpoint.save(path, "thing", 1, {"old": False})
    assert checkpoint.load(path, "thing", 1) == {"old": True}
    assert list(tmp_path.iterdir()) == [path]
