import json

import pytest

from agog import experiments
from agog.experiments import Outcome, at_least, near


def test_the_list_has_every_experiment_with_its_summary(cli):
    listing = {row["name"]: row["summary"] for row in json.loads(cli("reproduce", "--json")[1])}
    assert {"noisy-tv", "rdia", "chunker"} <= listing.keys() and all(listing.values())


@pytest.mark.parametrize("name", ["noisy-tv", "rdia", "easy-first", "kills-the-cat"])
def test_a_quick_experiment_meets_its_targets_and_draws_its_plot(cli, tmp_path, name):
    status, out, _ = cli("reproduce", name, "--json")
    assert status == 0
    assert all(set(row) == {"name", "value", "target", "passed"} for row in json.loads(out))
    assert (tmp_path / "reproductions" / f"{name}.svg").stat().st_size


def test_a_miss_exits_with_one(cli, monkeypatch):
    results = [at_least("high", 1, 0.5, "0.7"), near("lost", float("nan"), 0, 1)]
    monkeypatch.setattr(experiments, "reproduce", lambda *_: Outcome(results))
    status, out, _ = cli("reproduce", "rdia")
    assert status == 1 and "0.7" in out and out.count("MISSED") == 1
    assert json.loads(cli("reproduce", "rdia", "--json")[1])[1]["value"] is None


@pytest.mark.parametrize(
    ("args", "cause"),
    [(["rdai"], "rdia"), (["rdia", "--seed", -1], "seed"), (["rdia", "--plot", "a.gif"], ".svg")],
)
def test_mistakes_are_named(cli, args, cause):
    status, out, err = cli("reproduce", *args)
    assert status == 2 and cause in err and not out
