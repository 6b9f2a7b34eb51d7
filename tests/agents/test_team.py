"""One run over two gloo processes on loopback, as `torchrun` starts them."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import agog
from agog import checkpoint
from agog.checkpoint.run_folder import RunFolder
from agog.training.config import Limits
from agog.training.run import resume

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback")
TESTS = Path(__file__).parents[1]
LOCK = ["toys:Lock-v0", "--env-kwargs", '{"digits": 12}', "--json"]


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, *map(str, arguments)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        cwd=TESTS,
        capture_output=True,
        text=True,
        timeout=300,
    )


def train(*arguments):
    done = torchrun("-m", "agog", "train", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def kept(run):
    return [len(agog.History(path)) for path in sorted(run.glob("history*"))]


def test_two_processes_train_one_run_and_resume_it(tmp_path):
    run = tmp_path / "run"
    first = train(*LOCK, "--steps", 20_000, "--out", run)
    assert 20_000 <= first["steps"] < 20_100
    assert sum(kept(run)) == first["steps"] and min(kept(run)) > 9_000

    alone = resume(run, Limits(21_000))
    last = train("--resume", run, "--steps", 200_000, "--until-success", 0.9, "--json")
    assert last["solved"] and sum(kept(run)) == last["steps"] > alone["steps"]
    steps = [row["steps"] for row in RunFolder(run).read_metrics()]
    assert steps == sorted(set(steps)) and steps[-1] == last["steps"]


def test_the_learners_are_in_step_though_they_played_apart(tmp_path):
    done = torchrun(TESTS / "teammate.py", tmp_path)
    assert done.returncode == 0, done.stderr
    for reward in ("wonder", "rnd"):
        one, two = (checkpoint.load(tmp_path / f"{reward}-{rank}", "test", 1) for rank in (0, 1))
        assert "agent.optimiser.exp_avg" in differing(one, two)
        assert not [name for name in differing(one, two) if not own(name)]
        assert one["hasher"]["kept"][:2].all() and not one["hasher"]["kept"][2:].any()
        assert one["steps"] >= 12_000 and (reward == "rnd" or one["counts"].sum() > 30_000)
    assert "cannot share the agent 'planner'" in (tmp_path / "refused-1").read_text()
    assert "not an empty folder" in (tmp_path / "mistake-1").read_text()


def own(name):
    """What a process keeps to itself: among it, counts of its own updates and rows."""
    return any(
        word in name for word in ("optimiser", "rng", "count.", "calm", "doubtful", "oldest")
    )


def differing(one, two, path=""):
    if isinstance(one, dict):
        return [n for key in one for n in differing(one[key], two[key], f"{path}{key}.")]
    return [] if np.array_equal(one, two) else [path if path.endswith("count.") else path[:-1]]
