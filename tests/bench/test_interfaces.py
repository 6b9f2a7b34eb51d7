import json
import re
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import numpy as np
import pytest

from agog.bench.interfaces import runner
from agog.bench.interfaces.cases import CASES
from agog.cli import commands

DOCS = Path(__file__).parents[2] / "docs"
PACKAGES = ("agog", *(f"agog.{name}" for name in ("art", "betting", "history", "iq", "powerplay")))
DOES_NO_WORK = {"AgogError"}


def uncovered(cases):
    """The commands, and the names that are exported or in the manual, which have no case."""
    names = {name for package in PACKAGES for name in import_module(package).__all__}
    names |= set(re.findall(r"^## `[\w.]+\.(\w+)`", (DOCS / "api.md").read_text(), re.M))
    for page in DOCS.glob("*.md"):
        for imported in re.findall(r"^from agog\S* import ([\w, ]+)", page.read_text(), re.M):
            names |= set(imported.split(", "))
    calls = (case.name for case in cases if not case.name.startswith("agog "))
    names -= set(re.findall(r"\w+", " ".join([*calls, *(case.also for case in cases)])))
    timed = {" ".join(case.name.split()[:2]) for case in cases}
    lines = {f"agog {module.name}" for module in iter_modules(commands.__path__)}
    return (names - DOES_NO_WORK) | (lines - timed)


def test_every_command_and_public_name_has_a_case():
    assert uncovered(CASES) == set()
    assert len({case.name for case in CASES}) == len(CASES)


def test_a_missing_case_is_noticed():
    rest = [case for case in CASES if not re.search("agog look|Sampler|Transform", case.name)]
    assert uncovered(rest) == {"agog look", "CuriousSampler", "CuriosityTransform"}


def test_memory_is_the_works_own_and_one_failure_stops_nothing():
    def filling(n):
        given = np.ones(2**17 * 50)  # 50 MB of input, which must not count
        return lambda: np.full(2**17 * n, given[0])

    broken, absent, filled = runner.measure(
        [
            runner.Case("broken", "things", 1, 2, lambda n: lambda: 1 / 0),
            runner.Case("absent", "things", 1, 2, filling, needs="no_such_package"),
            runner.Case("filled", "MB", 1, 10, filling),
        ]
    )
    assert "ZeroDivisionError" in broken["failed"] and "no_such_package" in absent["skipped"]
    assert [filled[size]["size"] for size in runner.SIZES] == [1, 10, 100]
    assert filled["tenfold"]["megabytes"] == pytest.approx(100, abs=5)
    assert filled["memory_growth"] == pytest.approx(10, abs=3)


def test_cases_are_picked_by_part_of_their_name(cli, tmp_path):
    status, out, _ = cli(
        "bench", "interfaces", "--task", "20 SOURCES", "--task", "agog look", "--json"
    )
    report = json.loads(out)
    assert status == 0 and report["start_up"] == [] and report["failed"] == {}
    assert [row["name"] for row in report["rows"]] == ["agog look", "CuriousSampler, 20 sources"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("option", "message"),
    [("--task=agog trian", "agog train"), ("--seeds=0-4", "only --task")],
)
def test_mistakes_are_named(cli, option, message):
    status, _, error = cli("bench", "interfaces", option)
    assert status == 2 and message in error
