import errno
import os
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agog import AgogError, checkpoint
from agog.nets import Adam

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


class Mine(checkpoint.Stateful):
    saved = ("counts", "seen", "network", "optimiser")

    def __init__(self):
        self.counts, self.seen, self.network = Counter(), np.zeros(1), torch.nn.Linear(2, 1)
        self.optimiser = torch.optim.SGD(self.network.parameters(), 0.1, momentum=0.9)

    def learn(self):
        self.counts.update([3, (1, 2)])
        self.seen = np.append(self.seen, 1)
        self.optimiser.zero_grad()
        self.network(torch.ones(2)).square().backward()
        self.optimiser.step()


def test_a_users_dicts_optimisers_and_growing_arrays_go_on_as_they_would_have():
    first, second = Mine(), Mine()
    first.learn()
    second.restore(checkpoint.loads("mine", 1, checkpoint.dumps("mine", 1, first.state())))
    first.learn(), second.learn()
    assert second.counts == {3: 2, (1, 2): 2} and second.seen.tolist() == [0, 1, 1]
    assert torch.equal(first.network.weight, second.network.weight)


def test_what_cannot_be_saved_or_does_not_fit_is_named():
    with pytest.raises(AgogError, match="cannot save a set"):
        checkpoint.dumps("thing", 1, {"seen": {1, 2}})
    small, large = (Adam(torch.nn.Linear(width, 1).parameters(), 0.1) for width in (2, 3))
    with pytest.raises(AgogError, match=r"exp_avg should be float32 \[4\], not float32 \[3\]"):
        large.restore(small.state())
