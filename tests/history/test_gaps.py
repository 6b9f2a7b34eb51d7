"""A history says which of its files are gone."""

import shutil

import pytest
from gymnasium import spaces
from recorded import ragged_steps, write, writer

from agog import History

SMALL = spaces.Box(-1, 1, (4,)), spaces.Discrete(3)
TRAIN = "train", "toys:Cue-v0", "--reward", "none", "--out", "run", "--steps", 100


def add_segment(folder):
    write(writer(folder, *SMALL, resume=True), [ragged_steps(*SMALL)]).close()


@pytest.mark.parametrize("superseded", [False, True])
@pytest.mark.parametrize(
    ("lost", "named"),
    [
        ("000000.*", "segment 0"),
        ("000001.*", "segment 1"),
        ("000002.steps", "segment 2"),
        ("00000[01].*", "segments 0 to 1"),
    ],
)
def test_a_lost_segment_is_named_also_after_a_resume(tmp_path, lost, named, superseded):
    for _ in range(3):
        add_segment(tmp_path)
    assert not History(tmp_path, superseded).problems
    for path in list(tmp_path.glob(lost)):
        path.unlink()
    assert History(tmp_path, superseded).problems == [f"{tmp_path} lacks {named}"]
    add_segment(tmp_path)
    assert History(tmp_path, superseded).problems == [f"{tmp_path} lacks {named}"]


@pytest.mark.parametrize("superseded", [False, True])
def test_a_segment_cut_short_is_known_from_the_next(tmp_path, superseded):
    add_segment(tmp_path), add_segment(tmp_path)
    (tmp_path / "000000.notes").unlink()
    (path := tmp_path / "000000.steps").write_bytes(path.read_bytes()[:-9])
    assert "lacks steps" in History(tmp_path, superseded).problems[0]


def test_a_runs_checkpoint_tells_of_a_loss_at_the_end(cli, tmp_path):
    folder = tmp_path / "run" / "history"
    assert cli(*TRAIN)[0] == cli("train", "--resume", "run", "--steps", 5000)[0] == 0
    assert not History("run").problems
    (folder / "000001.steps").unlink(), (folder / "000001.notes").unlink()
    assert History("run").problems == ["run/history lacks segment 1"]
    shutil.rmtree(folder)
    assert cli("train", "--resume", "run", "--steps", 10000)[0] == 0
    assert History("run").problems == ["run/history lacks segments 0 to 1"]
