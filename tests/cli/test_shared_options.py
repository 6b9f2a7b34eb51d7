"""What every command does alike."""

import json
import sys
from importlib.metadata import version

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer import BadParameter

from agog import AgogError
from agog.cli.options import count
from agog.cli.output import print_json
from agog.errors import require


@given(st.integers(0, 10**12))
def test_a_count_can_be_written_in_any_usual_way(n):
    ways = [str(n * 1000), f"{n * 1000:_}", f"{n}k", f"{n}e3", f"{n // 1000}.{n % 1000:03}M"]
    assert {count(way) for way in ways} == {n * 1000}


@pytest.mark.parametrize("text", ["", "k", "1.5", "nan", "inf", "1e999999999", "1,5", "2e3k"])
def test_anything_else_is_not_a_count(text):
    with pytest.raises(BadParameter, match="not a whole number"):
        count(text)


def test_json_has_no_nan(capsys):
    print_json({"a": [float("nan"), -float("inf"), 0.1], "NaN": "Infinity"})
    assert json.loads(capsys.readouterr().out) == {"a": [None, None, 0.1], "NaN": "Infinity"}


@pytest.mark.parametrize("command", ["iq random", "reproduce rdia", "look missing.png"])
def test_a_plots_name_is_checked_before_the_work(cli, command):
    refusal = "agog: a plot's file must end in .svg or .png, not 'a.gif'\n"
    assert cli(*command.split(), "--plot", "a.gif") == (2, "", refusal)


def test_a_missing_extra_is_an_import_error_too(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ImportError, match=r'pip install ".\[ray]"') as caught:
        require("ray", "ray")
    assert isinstance(caught.value, AgogError)


@pytest.mark.parametrize("line", ["trian", "train --step 5", "train --steps many", "eval"])
def test_a_mistyped_line_is_reported_as_any_mistake_is(cli, line):
    status, out, err = cli(*line.split())
    assert (status, out) == (2, "") and err.startswith("agog: ") and "--help" in err


def test_agog_alone_gives_help_or_its_version(cli):
    assert cli()[:2] == cli("--help")[:2] and "reproduce" in cli()[1]
    assert cli("--version") == (0, f"agog {version('agog')}\n", "")
