"""What reaches the terminal is text, in any encoding."""

import io
import logging
import sys
import warnings

import gymnasium as gym
import pytest

from agog.cli.progress import TrainingBar
from agog.cli.terminal import guard_streams

ODD, SPELT = "a\x1b]0;title\x07\x9b2J\rb", r"a\x1b]0;title\x07\x9b2J\rb"


def test_control_characters_are_spelt_out_by_every_command(cli):
    for command in (
        ("train", "toys:Cue-v0", "--reward", "none", "--steps", 1, "--out", ODD),
        ("train", "toys:Cue-v0", "--out", ODD),
        ("report", ODD, "--out", f"{ODD}.html"),
        ("compress", ODD, "--out", f"{ODD}.agog"),
        ("eval", f"{ODD}2"),
        ("solve", ODD),
    ):
        shown = "".join(cli(*command)[1:])
        assert SPELT in shown and not set(shown) & set("\x1b\x07\x9b\r"), command


@pytest.mark.filterwarnings("default")
def test_the_bar_still_draws_and_warnings_above_it_are_text(monkeypatch):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "300"}.items():
        monkeypatch.setenv(name, value)
    screen = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    monkeypatch.setattr(sys, "stderr", screen)
    guard_streams()
    with warnings.catch_warnings(record=True) as caught:
        gym.logger.warn(ODD)
    with TrainingBar() as bar:
        bar.refresh()
        logging.Logger("alone").warning(ODD)
        sys.stderr.write(warnings.formatwarning(caught[0].message, UserWarning, "file", 1))
    shown = screen.buffer.getvalue().decode()
    assert shown.count(SPELT) == 2 and shown.count(r"\x1b") == 2 and "\x1b[2K" in shown


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_letters_that_the_output_lacks_are_spelt_out(cli, monkeypatch, tmp_path, encoding):
    (tmp_path / "猫.txt").write_text("猫 sat on the mat\n", "utf-8")
    for command in ("explain", "rank"):
        screen = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
        monkeypatch.setattr(sys, "stdout", screen)
        assert cli(command, "猫.txt")[0] == 0
        assert rb"\u732b.txt" in screen.buffer.getvalue()
