import json
import math
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agog import AgogError
from agog.bench import summary
from agog.bench.folder import BenchFolder
from agog.bench.jobs import Job
from agog.bench.suites import SUITES, Contender, Trial

SAMPLE = Path(__file__).parents[1] / "samples" / "bench-v1"
SMALL = (
    "--set",
    "num_envs=4",
    "--set",
    "rollout=32",
    "--episodes",
    8,
    "--workers",
    1,
    "--out",
    "b",
)
# One step of Aim ends an episode, and its return is above -9.
EASY = ("bench", "quick", "--task", "toys:Aim-v0@200", "--success=-9", "--reward", "none", *SMALL)
JOB = Job(Trial("Some-v0", 1000), Contender("none"), 0)


def result(steps, solved):
    figures = dict.fromkeys(("success", "return", "reference_success", "reference_return"))
    limits = {"step_limit": 1000, "minute_limit": None, "curve": []}
    return {"steps": steps, "seconds": steps / 10, "solved": solved, **figures, **limits}


def row(*runs):
    return summary.summarise([(JOB, result(*run)) for run in runs])[0]


def test_an_unsolved_run_counts_as_for_ever():
    most = row((100, True), (300, True), (1000, False))
    assert (most["solved"], most["steps"], most["steps_interval"]) == (2, 300, [100, None])
    few = row((100, True), (1000, False), (1001, False))
    assert (few["steps"], few["seconds"], few["stopped_at_steps"]) == (None, None, 1000)


@given(st.lists(st.integers(1, 99) | st.just(math.inf), min_size=1, max_size=15))
def test_an_interval_lies_within_the_values_and_holds_their_median(values):
    low, high = summary.interval(values)
    median = row(*((value, value < math.inf) for value in values))["steps"] or math.inf
    assert min(values) <= low <= median <= high <= max(values)


def test_more_seeds_narrow_the_interval():
    low, high = summary.interval(range(101))
    assert 38 <= low < 45 and 55 < high <= 62  # the exact interval is about 40 to 60


def test_a_known_task_keeps_its_rule():
    trial = SUITES["quick"].trial("MountainCar-v0+remote@30k")
    assert trial == Trial("MountainCar-v0", 30_000, "remote", "terminated")


def test_a_run_is_made_again_only_if_it_gave_up_sooner(tmp_path):
    folder, longer = BenchFolder(tmp_path), replace(JOB, trial=replace(JOB.trial, steps=2000))
    with folder.claimed():
        folder.write(JOB, result(1003, solved=False))
        assert folder.read(JOB) and not folder.read(longer)
        folder.write(JOB, result(500, solved=False) | {"minute_limit": 1})
        assert folder.read(replace(JOB, minutes=1)) and not folder.read(replace(JOB, minutes=2))
        assert not folder.read(JOB)
        folder.write(JOB, result(500, solved=True))
        assert folder.read(longer)
        assert not folder.read(replace(JOB, contender=Contender("none", {"epochs": 1})))
        with pytest.raises(AgogError, match="in use"), BenchFolder(tmp_path).claimed():
            pass


def test_a_killed_sweep_goes_on_and_counts_each_run_once(cli, spawn, tmp_path):
    process, results = spawn(*EASY, "--seeds", "0-5"), tmp_path / "b" / "results"
    while not (early := {path: path.stat().st_mtime_ns for path in results.glob("*.json")}):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.communicate(timeout=30)  # returns once the workers, who share its pipes, have ended
    status, out, _ = cli(*EASY, "--seeds", "0-5", "--task", "toys:Lock-v0@64", "--json")
    report = json.loads(out)
    easy, hard = report["rows"]
    assert status == 0 and len(report["runs"]) == 12
    assert (easy["solved"], easy["steps"], easy["reference_success"]) == (6, 64, 1)
    assert (hard["solved"], hard["steps"], hard["reference_success"]) == (0, None, None)
    assert early == {path: path.stat().st_mtime_ns for path in early}
    assert len(list((tmp_path / "b" / "runs").iterdir())) == 12
    assert (tmp_path / "b" / "curves.svg").exists()


def test_a_run_that_fails_is_reported_and_the_others_are_kept(cli):
    status, out, _ = cli(*EASY, "--seeds", "0", "--task", "toys:Broken-v0", "--json")
    report = json.loads(out)
    assert status == 1 and [row["task"] for row in report["rows"]] == ["toys:Aim-v0"]
    assert "nan" in report["failed"]["toys:Broken-v0 none,num_envs=4,rollout=32 seed 0"]


def test_the_first_format_still_opens(cli, tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "b")
    status, out, _ = cli(*EASY, "--seeds", "0", "--summary")
    assert status == 0 and out.splitlines()[1].split()[2:4] == ["1/1", "100"]
    next((tmp_path / "b" / "results").iterdir()).write_text('{"version": 3, "result": {}}')
    assert "newer agog" in cli(*EASY, "--summary")[2]


def test_the_second_format_still_opens(cli, tmp_path):
    shutil.copytree(SAMPLE.with_name("bench-v2"), tmp_path / "b")
    status, out, _ = cli(*EASY, "--seeds", "0", "--until-return=-9", "--summary", "--json")
    (row,) = json.loads(out)["rows"]
    assert status == 0 and (row["solved"], row["steps"], row["eval_steps"]) == (1, 64, 100)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["quik"], "Did you mean: quick"),
        (["quick", "--reward", "rnb"], "Did you mean: rnd"),
        (["quick", "--reward", "rnd,reward.batch=0"], "batch must be"),
        (["quick", "--task", "CartPole-v7"], "Did you mean: CartPole-v1"),
        (["quick", "--task", "CartPole-v1+statik"], "Did you mean: static"),
        (["quick", "--task", "CartPole-v1@lots"], "ID[+noise][@steps]"),
        (["quick", "--seeds", "3-1"], "--seeds"),
        (["quick", "--until-success", "90"], "until_success must be"),
        (["quick", "--summary"], "no finished run"),
        (["rivals", "--task", "CartPole-v1"], "--rlexplore-python"),
        (["throughput", "--task", "pixel"], "Did you mean: pixels"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(cli, tmp_path, arguments, message):
    status, _, err = cli("bench", *arguments)
    assert status == 2 and message in err and not any(tmp_path.iterdir())


def test_a_folder_of_other_things_is_left_alone(cli, tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "notes.txt").touch()
    assert cli(*EASY)[0] == 2 and len(list((tmp_path / "b").iterdir())) == 1
