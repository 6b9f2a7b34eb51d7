"""A device, a class or a build of PyTorch that cannot serve is refused with its cause."""

from types import SimpleNamespace

import pytest

from agog.training import process_group

TRAIN = "train", "toys:Cue-v0", "--steps", 1


@pytest.mark.parametrize("device", ["meta", "mps", "mps:0", "xla"])
def test_an_unsupported_device_is_refused(cli, device):
    status, _, said = cli(*TRAIN, "--device", device)
    assert status == 2 and "cpu and cuda only" in said


@pytest.mark.parametrize("flag", [(*TRAIN, "--reward"), ("powerplay",)])
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("Part = print", "is not a class"),
        ("Part = dict", "does not derive"),
        ("\n1 / 0", "ZeroDivisionError: division by zero ({}, line 2)"),
        ("raise SystemExit(0)", "SystemExit"),
        ("def (", "SyntaxError"),
    ],
)
def test_what_is_not_such_a_class_is_refused(cli, tmp_path, monkeypatch, flag, source, cause):
    (path := tmp_path / f"{tmp_path.name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    status, _, said = cli(*flag, f"{path.stem}:Part")
    assert status == 2 and cause.format(path) in said


def test_a_reward_must_score(cli):
    status, _, said = cli(*TRAIN, "--reward", "agog.rewards.classic.forms:Reward")
    assert status == 2 and "does not derive" in said
    status, _, said = cli(*TRAIN, "--reward", "agog.rewards.modern.parts:Episodic")
    assert status == 2 and "no method score" in said


def test_one_process_needs_no_distributed(cli, monkeypatch):
    monkeypatch.setattr(process_group, "distributed", SimpleNamespace(is_available=lambda: False))
    assert cli(*TRAIN, "--reward", "none")[0] == 0
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "a"), monkeypatch.setenv("WORLD_SIZE", "2")
    status, _, said = cli(*TRAIN)
    assert status == 2 and "without distributed" in said
