"""The benchmarks that are not sweeps: how they are found, read their arguments and report."""

import json
import sys
from pathlib import Path
from typing import Annotated

import pytest

from agog.bench import measures
from agog.bench.measures import _process, training
from agog.bench.suites import SUITES

linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's account of a process")


@pytest.mark.parametrize("name", measures.FILES)
def test_each_is_listed_and_has_its_own_help(cli, name):
    if name.startswith("sb3"):
        pytest.importorskip("stable_baselines3")
    assert f"\n  {name} " in cli("bench", "--help")[1] and name not in SUITES
    status, out, _ = cli("bench", name, "--help")
    assert status == 0 and f"agog bench {name}" in out and "--seeds 0-4" not in out
    assert measures.summary(name) in " ".join(out.split())


def test_rows_become_tables_or_json_and_a_miss_is_the_status(cli, monkeypatch):
    def measure(word: Annotated[str, "A word."], *, steps: Annotated[int, "A count."] = 1):
        print("chatter")
        yield {"the_word": word}
        yield {"steps": steps, "ok": steps < 2000}

    monkeypatch.setattr(measures, "load", lambda _: measure)
    assert cli("bench", "kills", "a")[:2] == (0, "the word\na\n\nsteps  ok\n1      yes\n")
    status, out, _ = cli("bench", "kills", "a", "--steps", "2.5k", "--json")
    rows = [{"the_word": "a"}, {"steps": 2500, "ok": False}]
    assert status == 1 and json.loads(out) == {"suite": "kills", "rows": rows}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trainig"], "Did you mean: training"),
        (["--json", "training"], "before the options"),
        (["memory", "256x255"], "Did you mean: 256x256"),
        (["model-agents", "Taxi-v4", "think"], "no run has"),
        pytest.param(["training", "--against", "."], "holds no agog", marks=linux),
    ],
)
def test_a_mistake_is_named(cli, arguments, message):
    status, _, err = cli("bench", *arguments)
    assert status == 2 and message in err


def test_a_tasks_steps_are_read_as_any_other_count():
    ways = "1500000", "1.5e6", "1.5M", "1500k"
    assert {SUITES["quick"].trial(f"CartPole-v1@{way}").steps for way in ways} == {1_500_000}


@linux
def test_another_checkout_is_the_one_that_runs(tmp_path):
    (tmp_path / "agog").mkdir()
    (tmp_path / "agog" / "__init__.py").touch()
    (tmp_path / "agog" / "__main__.py").write_text("print(7)")
    assert _process.agog("train", source=tmp_path).result == 7


@linux
def test_two_checkouts_take_turns_and_give_a_ratio(tmp_path, monkeypatch):
    def train(case, steps, source):
        turns.append(source is None)
        return {"per_second": 90.0 if source is None else 120.0}

    turns: list[bool] = []
    Path(tmp_path, "agog").mkdir()
    Path(tmp_path, "agog", "__init__.py").touch()
    monkeypatch.setattr(training, "_train", train)
    monkeypatch.setattr(training, "find_spec", lambda name: name == "gymnasium")
    *_, last = training.measure(against=tmp_path, rounds=2, cores=1)
    assert (last["backend"], last["ratio"], last["other_per_second"]) == ("gymnasium", 0.75, 120)
    assert turns[2:] == [True, False, False, True]
