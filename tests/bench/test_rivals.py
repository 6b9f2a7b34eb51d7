import json
import sys

import numpy as np
import pytest

from agog import AgogError
from agog.bench import rivals, throughput
from agog.bench.folder import BenchFolder
from agog.bench.suites import Contender, Suite, Trial
from agog.bench.sweep import Sweep

# Two envs each end an episode of 10 steps every millisecond, and win from their 21st on.
STAND_IN = """
import json, time
logs = [open(f"{env}.monitor.csv", "w", buffering=1) for env in range(2)]
for log in logs:
    log.write("#" + json.dumps({"t_start": time.time()}) + "\\nr,l,t\\n")
print("Collecting rollouts ...")
for episode in range(1, 200):
    for log in logs:
        log.write(f"{int(episode > 20)},10,{episode / 1000}\\n")
time.sleep(60)
"""
DOOR_KEY = Trial("MiniGrid-DoorKey-5x5-v0")


def run_stand_in(tmp_path, source, trial=DOOR_KEY):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "train.py").write_text(source)
    homes = rivals.Homes(deir_python=sys.executable, deir_folder=str(tmp_path))
    return rivals.run(trial, Contender("deir-authors"), 0, 0.5, homes, str(tmp_path))


def test_a_rival_is_timed_to_the_episode_that_solves_the_task(tmp_path):
    result = run_stand_in(tmp_path, STAND_IN)
    assert result["solved"] and result["steps"] == 2 * 10 * (20 + 45)
    assert result["seconds"] < 0.07 and result["success"] == 0.9


def test_a_rival_that_crashes_is_not_counted_as_unsolved(tmp_path):
    with pytest.raises(AgogError, match=r"ended early.*ZeroDivisionError"):
        run_stand_in(tmp_path, "print('Collecting rollouts'); 1 / 0")


def test_stable_baselines_trains_until_its_limit(tmp_path):
    pytest.importorskip("stable_baselines3")
    trial = Trial("CartPole-v1", steps=1500)
    result = rivals.run(trial, Contender("sb3"), 0, None, None, str(tmp_path))
    assert not result["solved"] and 1500 <= result["steps"] < 3000 and result["return"] > 8


def test_a_rival_gets_ten_times_agogs_median(tmp_path):
    sweep = Sweep(
        Suite((DOOR_KEY,), (Contender("wonder"), Contender("sb3"))), BenchFolder(tmp_path)
    )
    limits = {"steps": 5, "step_limit": 10**6, "minute_limit": None, "curve": []}
    limits |= dict.fromkeys(("success", "return", "reference_success", "reference_return"))
    with sweep.folder.claimed():
        for job, seconds in zip(sweep.jobs(), (3, 1, 60, 1, 6, 1), strict=True):
            sweep.folder.write(job, {"solved": True, "seconds": seconds, **limits})
    assert [job.minutes for job, _ in sweep.results() if job.outside] == [1, 1, 1]


def test_throughput_is_shown_beside_the_rivals(cli, monkeypatch):
    small = throughput.LOADS["vectors"]._replace(rows=8, blocks=3, timed=2)
    monkeypatch.setitem(throughput.LOADS, "vectors", small)
    monkeypatch.setattr(throughput, "_rlexplore", lambda *_: {"rnd": [9, 2, 2]})
    rewards = ("--reward", "rnd", "--reward", "none", "--rlexplore-python", sys.executable)
    rnd, none = json.loads(cli("bench", "throughput", "--task", "vectors", *rewards, "--json")[1])[
        "rows"
    ]
    assert rnd["rlexplore_per_second"] == 16 * 8 / 2 and "ratio" not in none
    assert np.isclose(rnd["ratio"], rnd["per_second"] / 64)
