"""What a run says about itself can be believed."""

import json
import time

import numpy as np
import pytest

import agog
from agog.checkpoint.run_folder import RunFolder
from agog.envs.success import Episode, SuccessRule
from agog.envs.task import Task
from agog.training import watchdog
from agog.training.config import Limits, RunConfig
from agog.training.goal import LOOKS, Goal
from agog.training.loading import load_run
from agog.training.run import train

SMALL = "--set", "num_envs=4", "--set", "rollout=32"


@pytest.fixture
def run(cli):
    def command(*args, status=0):
        got, out, err = cli(*args, "--json")
        assert got == status, err
        return json.loads(out) if status < 2 else err

    return command


def failing(fault, **more):
    return "tricky:Failing-v0", "--env-kwargs", json.dumps({"fault": fault, **more})


def test_wins_that_end_first_do_not_solve_a_raffle(run):
    flags = "tricky:Raffle-v0", "--steps", 30_000, "--reward", "none"
    missed = run("train", *flags, "--until-success", 0.95, status=1)
    assert not missed["solved"] and 0.68 < missed["success"] < 0.92
    rates = [row["success"] for row in RunFolder(missed["run"]).read_metrics()]
    assert rates[0] is None and max(rates[1:]) < 0.95
    met = run("train", *flags, "--until-success", 0.6)
    assert met["solved"] and met["eval_steps"] > 100 * 3 and met["success"] >= 0.6
    assert len(agog.History(met["run"])) == met["steps"]


def test_many_envs_do_not_solve_a_task_untrained(run):
    flags = "--set", "num_envs=1024", "--steps", 30_000, "--until-success", 0.9, "--no-history"
    assert not run("train", "MiniGrid-Empty-5x5-v0", *flags, status=1)["solved"]


@pytest.mark.parametrize(("rate", "low", "high"), [(0.85, 0, 0.005), (0.97, 0.9, 1)])
def test_confirming_rarely_passes_a_policy_below_the_goal(rate, low, high):
    rng, rule, goal = np.random.default_rng(0), SuccessRule("terminated"), Goal(0.9, None)

    def passes():
        played = [Episode(0, 1, 0, won) for won in (rng.random(LOOKS[-1]) < rate).tolist()]
        return any(goal.passed(rule.score(played[:count]), played) for count in LOOKS)

    assert low <= np.mean([passes() for _ in range(400)]) <= high


@pytest.mark.parametrize("env", ["tricky:Wage-v0", "CliffWalking-v1", "Pendulum-v1"])
def test_success_is_refused_where_no_rule_tells_it(run, tmp_path, env):
    assert "--until-return" in run("train", env, "--until-success", 0.9, "--out", "a", status=2)
    assert not list(tmp_path.iterdir())


def test_a_return_or_a_flag_is_the_goal_there(run):
    summary = run("train", "tricky:Wage-v0", "--until-return", 19, "--out", "a")
    assert summary["solved"] and summary["return"] >= 19 and summary["success"] is None
    result = run("eval", "a")
    assert result["return"] >= 19 and result["success"] is result["success_rule"] is None
    assert "--until-return" in run("train", "--resume", "a", "--until-success", 0.9, status=2)
    summary = run("train", "--resume", "a", "--until-success", 0.9, "--success", "info:worked@last")
    assert summary["solved"] and summary["success_rule"] == "info['worked'] at the last step"
    assert "never held 'rested'" in run("eval", "a", "--success", "info:rested", status=2)
    assert "Did you mean: worked" in run(
        "train", "tricky:Wage-v0", "--success", "info:work", status=2
    )
    assert "one goal" in run(
        "train", "tricky:Wage-v0", "--until-return=1", "--until-success=1", status=2
    )


def test_a_policy_whose_mean_is_at_the_threshold_is_solved(run):
    summary = run("train", "Taxi-v4", "--agent", "q-learning", "--until-success", 0.9)
    assert summary["solved"] and summary["success_rule"] == "mean return >= 8"
    assert run("eval", summary["run"], "--episodes", 500)["success"] >= 0.85


def test_a_resumed_run_is_judged_on_new_episodes(run, monkeypatch):
    first = run("train", "tricky:Fickle-v0", "--until-success", 0.9, *SMALL, "--out", "a")
    again = run("train", "--resume", "a")
    assert again["solved"] and again["steps"] == first["steps"]
    assert again["eval_steps"] >= first["eval_steps"] + 100
    monkeypatch.setenv("RIGHT", "2")
    changed = run("train", "--resume", "a", "--until-success", 0.9, "--steps", 1, status=1)
    assert not changed["solved"] and changed["success"] < 0.2


def test_the_best_policy_outlasts_a_collapse(run, tmp_path, monkeypatch):
    def spoil(_, row):
        if row["steps"] > 3000:
            monkeypatch.setenv("RIGHT", "9")  # nothing pays, and the entropy bonus takes over

    overrides = {"num_envs": 4, "rollout": 32, "entropy": 0.3, "learning_rate": 0.01}
    plan = RunConfig(Task("tricky:Fickle-v0"), Limits(6000), "none", overrides=overrides)
    summary = train(plan, tmp_path / "a", spoil)
    monkeypatch.delenv("RIGHT")
    best, last = run("eval", "a"), run("eval", "a", "--last")
    assert best["success"] > 0.95 and last["success"] < 0.7
    assert summary["policy_steps"] == best["policy_steps"] < 3100 < last["policy_steps"]
    policies = agog.load_policy(tmp_path / "a"), agog.load_policy(tmp_path / "a", last=True)
    rights = [sum(policy(0) == 1 for _ in range(100)) for policy in policies]
    assert rights[0] > 95 and rights[1] < 70


def test_a_run_that_is_cut_short_gives_its_newest_policy_if_training_has_gained(tmp_path):
    def stop(_, row):
        rows.append(row)
        if row["success"] and row["success"] > 0.9 and "eval_steps" not in row:
            raise agog.AgogError("stop")

    rows, overrides = [], {"num_envs": 4, "rollout": 32, "learning_rate": 1e-4}
    with pytest.raises(agog.AgogError, match="is saved"):
        train(
            RunConfig(Task("tricky:Fickle-v0"), reward="none", overrides=overrides), tmp_path, stop
        )
    best = RunFolder(tmp_path).load()["validator"]["best"]
    assert best["steps"] < rows[-1]["steps"] and not best["serves"]


def test_each_row_holds_its_own_figures(run):
    summary = run(
        "train",
        "toys:Lock-v0",
        "--env-kwargs",
        '{"digits": 3}',
        "--steps",
        9000,
        "--set",
        "weight=[[0, 0], [1, 0.5]]",
    )
    rows, history = RunFolder(summary["run"]).read_metrics(), agog.History(summary["run"])
    assert ["pay" in row for row in rows] == [True, True, False]
    second = history[rows[0]["steps"] : rows[1]["steps"]]
    assert 0 < rows[1]["task_reward"] == pytest.approx(second.reward.mean())
    assert rows[0]["bonus_size"] == 0 < rows[1]["bonus_size"]


def test_a_crash_saves_the_run_and_shows_the_traceback(run):
    said = run("train", *failing("crash"), "--out", "a", status=2)
    assert (
        "EOFError: the simulator has gone" in said and "tricky.py" in said and "--resume a" in said
    )
    saved = RunFolder("a").load()["steps"]
    assert 32 * 140 < saved == len(agog.History("a")) <= 32 * 150
    assert run("train", "--resume", "a", "--steps", saved + 99)["steps"] > saved


def test_a_hang_does_not_outlast_the_limit(run, monkeypatch):
    monkeypatch.setattr(watchdog, "GRACE", 0.5)
    started = time.monotonic()
    said = run("train", *failing("hang"), *SMALL, "--minutes", 0.05, "--out", "a", status=2)
    assert "has not answered" in said and "time.sleep" in said and time.monotonic() - started < 60
    assert RunFolder("a").load()["steps"] == len(agog.History("a")) > 0


def test_nor_does_one_that_cannot_be_woken(spawn, tmp_path):
    process = spawn("train", *failing("stubborn"), *SMALL, "--minutes", 0.15, "--out", "a")
    said = process.communicate(timeout=90)[1]
    assert process.returncode == 2 and "has not answered" in said and "is saved" in said
    assert RunFolder(tmp_path / "a").load()["steps"] == len(agog.History(tmp_path / "a")) > 0


def test_episodes_that_stop_ending_leave_no_rate_of_success(run, caplog):
    summary = run("train", *failing("endless"), *SMALL, "--steps", 6000)
    assert RunFolder(summary["run"]).read_metrics()[1]["success"] == 1
    assert not summary["success"] and "without ending" in caplog.text


def test_no_command_opens_more_copies_than_the_run(run):
    summary = run("train", *failing(None, copies=4), *SMALL, "--until-success", 0.9, "--out", "a")
    assert summary["solved"] and run("eval", "a")["success"] == 1
    assert run("train", "--resume", "a")["solved"]


@pytest.mark.parametrize(
    "flags",
    [
        ("CartPole-v1", "--set", "learning_rate=1e12"),
        ("Pendulum-v1", "--set", "learning_rate=1e12"),
        ("Pendulum-v1", "--agent", "through-model", "--set", "learning_rate=1e30"),
    ],
)
def test_a_learner_that_diverges_is_named_and_not_saved(run, flags):
    said = run("train", *flags, "--steps", 30_000, "--out", "a", status=2)
    assert "the learner diverged" in said and "learning rate" in said
    network = load_run("a", last=True).agent.optimiser.values
    assert network.isfinite().all()


def test_a_run_whose_checkpoints_are_gone_is_not_restarted(run, tmp_path):
    run("train", "toys:Lock-v0", "--steps", 100, "--out", "a")
    for path in (tmp_path / "a").glob("*.agog"):
        path.unlink()
    before = RunFolder("a").metrics_path.read_bytes()
    assert "no checkpoint" in run("train", "--resume", "a", "--steps", 200, status=2)
    assert RunFolder("a").metrics_path.read_bytes() == before
