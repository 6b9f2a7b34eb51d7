import json
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from toys import same

from agog import History
from agog.checkpoint.run_folder import RunFolder

KEYS = {
    "env",
    "reward",
    "seed",
    "backend",
    "steps",
    "seconds",
    "success",
    "return",
    "solved",
    "run",
}


def train(cli, *args):
    status, out, err = cli("train", *args, "--json")
    assert status == 0, err
    return json.loads(out)


def test_the_main_job_solves_a_minigrid_task_and_holds_on_the_reference(cli):
    summary = train(cli, "MiniGrid-DoorKey-6x6-v0", "--until-success", 0.95, "--steps", 150_000)
    assert summary.keys() >= KEYS and summary["solved"] and summary["success_rule"] == "return > 0"
    result = json.loads(cli("eval", summary["run"], "--episodes", 40, "--json")[1])
    assert result["episodes"] == 40 and result["success"] >= 0.85
    untrained = train(cli, "MiniGrid-DoorKey-6x6-v0", "--steps", 1)
    assert untrained["run"] != summary["run"] and untrained["success"] is None
    assert json.loads(cli("eval", untrained["run"], "--episodes", 16, "--json")[1])["success"] < 0.5


@pytest.mark.parametrize("threads", [1, 2])
def test_the_same_seed_gives_the_same_run(cli, threads):
    flags = (
        "MiniGrid-KeyCorridorS3R3-v0",
        "--noise",
        "remote",
        "--steps",
        9000,
        "--threads",
        threads,
    )
    runs = [train(cli, *flags, "--seed", seed)["run"] for seed in (1, 1, 2)]
    first, again, other = (RunFolder(run).load()["agent"] for run in runs)
    assert same(first, again) and not same(first, other)


def test_json_is_alone_on_standard_output_and_options_arrive(cli):
    kwargs = '{"digits": 1, "chatty": true}'
    flags = "--env-kwargs", kwargs, "--set", "learning_rate=3e-4", "--set", "weight=.5"
    summary = train(cli, "toys:Lock-v0", *flags, "--steps", 1000, "--out", "a")
    assert summary["success"] == 1 and not summary["solved"] and 1000 <= summary["steps"] < 1032
    assert RunFolder("a").read_settings()["overrides"]["learning_rate"] == 3e-4
    assert RunFolder("a").load()["curiosity"]["options"]["weight"] == 0.5


def test_minutes_stop_a_run(cli):
    assert train(cli, "toys:Lock-v0", "--minutes", 0.005)["steps"] < 1_000_000


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["MiniGrid-Dorkey-8x8-v0"], "Did you mean: MiniGrid-DoorKey-8x8-v0"),
        (["nowhere:Env-v0"], "No module named 'nowhere'"),
        (["CartPole-v1", "--reward", "wander"], "Did you mean: wonder"),
        (["CartPole-v1", "--noise", "statik"], "Did you mean: static"),
        (["CartPole-v1", "--set", "learning_rat=1"], "Did you mean: learning_rate"),
        (["CartPole-v1", "--set", "epochs=1.5"], "epochs must be a whole number"),
        (["CartPole-v1", "--set", "weight=nan"], "weight must be finite"),
        (["CartPole-v1", "--env-kwargs", "{size: 1}"], "not valid JSON"),
        (["CartPole-v1", "--env-kwargs", '{"size": 1}'], "unexpected keyword argument 'size'"),
        (["CartPole-v1", "--until-success", 90], "between 0 and 1"),
        (["CartPole-v1", "--backend", "envpool"], "envpool serves only"),
        (["--resume", "nothing"], "not a run folder"),
        (["--resume", "a", "--seed", 1], "leave out: seed"),
        ([], "name an environment"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(cli, tmp_path, args, message):
    status, out, err = cli("train", *args, "--json")
    assert (status, out) == (2, "") and message in err
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_gets_its_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    status, _, err = cli("train", "MiniGrid-Empty-5x5-v0", "--backend", "envpool")
    assert status == 2 and 'pip install ".[envpool]"' in err
    assert train(cli, "MiniGrid-Empty-5x5-v0", "--steps", 1)["backend"] == "gymnasium"


def test_nan_from_the_environment_is_named(cli):
    status, _, err = cli("train", "toys:Broken-v0")
    assert status == 2 and "obs holds nan, at env 0" in err


def test_used_folders_are_never_overwritten(cli, tmp_path):
    train(cli, "toys:Lock-v0", "--steps", 1, "--out", "a")
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "notes").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert "already holds a run" in cli("train", "toys:Lock-v0", "--out", "a")[2]
    assert "not an empty folder" in cli("train", "toys:Lock-v0", "--out", "b")[2]
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_damaged_and_mismatched_checkpoints_are_refused(cli, tmp_path):
    train(cli, "toys:Lock-v0", "--steps", 5000, "--out", "a")
    folder = RunFolder("a")
    settings = folder.read_settings()
    folder.write_settings({**settings, "task": settings["task"] | {"env": "toys:Cue-v0"}})
    assert "trained on other observations" in cli("eval", "a")[2]
    folder.write_settings(settings)
    folder.checkpoint_path.write_bytes(folder.checkpoint_path.read_bytes()[:-9])
    assert "is damaged" in cli("train", "--resume", "a")[2]
    folder.checkpoint_path.unlink()
    assert train(cli, "--resume", "a", "--steps", 6000)["steps"] >= 6000


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_goes_on(cli, spawn, tmp_path, stop):
    process, folder = (
        spawn("train", "toys:Lock-v0", "--out", "a", "--json"),
        RunFolder(tmp_path / "a"),
    )
    while len(folder.read_metrics()) < 3:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    assert "in use" in cli("train", "--resume", "a")[2]
    process.send_signal(stop)
    out, _ = process.communicate()
    saved = folder.load()["steps"]
    if stop == signal.SIGINT:
        assert process.returncode == 130 and json.loads(out)["steps"] == saved
    assert (
        saved + 5000 <= train(cli, "--resume", "a", "--steps", saved + 5000)["steps"] < saved + 5032
    )
    steps = [row["steps"] for row in folder.read_metrics()]
    assert steps == sorted(set(steps)) and saved in steps
    assert len(History(folder.path)) == steps[-1]


def test_the_history_follows_the_run_through_resumes(cli):
    summary = train(cli, "toys:Lock-v0", "--steps", 5000, "--out", "a")
    assert len(History("a")) == summary["steps"] and summary["history_bytes"] == History("a").bytes
    RunFolder("a").checkpoint_path.unlink()  # back to the checkpoint of the first rollout
    before = History("a")[:].action
    steps = train(cli, "--resume", "a", "--steps", 6000)["steps"]
    everything = History("a", superseded=True)
    assert len(History("a")) == steps < len(everything)
    assert (everything[: len(before)].action == before).all()
    summary = train(cli, "toys:Lock-v0", "--steps", 100, "--no-history", "--out", "b")
    assert summary["history_bytes"] is None and not RunFolder("b").history_path.exists()


def test_a_resume_with_nothing_left_to_do_says_so(cli, caplog):
    train(cli, "toys:Lock-v0", "--steps", 100, "--out", "a")
    steps = train(cli, "--resume", "a", "--steps", 200)["steps"]
    assert "met its limit" not in caplog.text
    assert train(cli, "--resume", "a")["steps"] == steps and "met its limit" in caplog.text


def test_a_filling_disk_gets_a_warning_and_then_a_clean_stop(cli, monkeypatch, caplog):
    def usage(path):
        used = sum(file.stat().st_size for file in path.glob("history/*"))
        saved = RunFolder(path).checkpoint_path.stat().st_size
        return SimpleNamespace(total=0, free=3 * saved + 60_000 - used)

    monkeypatch.setattr("shutil.disk_usage", usage)
    status, out, err = cli("train", "toys:Lock-v0", "--reward", "none", "--out", "a", "--json")
    summary = json.loads(out)
    assert status == 2 and "disk is nearly full" in err and "has room for about" in caplog.text
    assert summary["disk_full"] and summary["history_bytes"] < 60_000
    assert len(History("a")) == RunFolder("a").load()["steps"] == summary["steps"]
    assert not train(cli, "--resume", "a", "--no-history", "--minutes", 0.001)["disk_full"]


def test_a_second_thread_changes_no_result(cli):
    runs = [train(cli, "toys:Lock-v0", "--steps", 9000, "--threads", n)["run"] for n in (1, 2)]
    first, second = (RunFolder(run).load() for run in runs)
    assert same(first["agent"], second["agent"]) and same(first["curiosity"], second["curiosity"])


def test_tensorboard_gets_the_metrics(cli):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train(cli, "toys:Cue-v0", "--steps", 5000, "--tensorboard", "--out", "a")
    logged = events.EventAccumulator("a/tensorboard").Reload().Scalars("return")
    rows = RunFolder("a").read_metrics()
    assert [(e.step, e.value) for e in logged] == [
        (row["steps"], pytest.approx(row["return"])) for row in rows
    ]


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "agog", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in result.stdout and "typer" in result.stderr
    assert "torch" not in result.stderr and "numpy" not in result.stderr
