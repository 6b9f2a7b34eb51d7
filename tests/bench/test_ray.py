"""A real cluster of two nodes, kept to the loopback interface."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from secrets import token_hex

import pytest

pytest.importorskip("ray")
psutil = pytest.importorskip("psutil")  # Ray carries a copy

PATIENCE = 600
HEAD, SECOND = "127.0.0.2", "127.0.0.3"  # Ray swaps 127.0.0.1 for the machine's outward address
# `ray start` needs this at 1. At 0, the processes that it starts look for no outward address.
MANY_NODES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
RAY = f"import os, ray.scripts.scripts as ray; os.environ['{MANY_NODES}'] = '0'; ray.main()"
SWEEP = (
    *("bench", "quick", "--task", "stalling:Stalling-v0@200", "--success=-9", "--reward", "none"),
    *("--set", "num_envs=4", "--set", "rollout=32", "--episodes", 8, "--out", "b", "--json"),
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def kill(node):
    family = psutil.Process(node.pid)
    for process in [family, *family.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    node.wait()


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def silent_port():
    """A loopback port that is held, and refuses every connection."""
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        yield silent.getsockname()[1]


@pytest.fixture
def start_node(tmp_path, monkeypatch, silent_port):
    # Even with usage statistics off, a head without this file asks the clouds' metadata services.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 1\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", token_hex())  # for this cluster alone
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # A head still posts one report, which says that statistics are off.
    monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", f"http://127.0.0.1:{silent_port}/")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv(MANY_NODES, "0")
    monkeypatch.setenv("RAY_health_check_period_ms", "300")
    nodes = []

    def start(*options, **variables):
        disk = tmp_path / f"node{len(nodes)}"
        disk.mkdir()
        command = [sys.executable, "-c", RAY, "start", "--block", "--num-cpus=1"]
        command += ["--disable-usage-stats", "--object-store-memory=80000000", *options]
        variables |= {"TMPDIR": str(disk), "PYTHONPATH": os.pathsep.join(sys.path)}
        node = subprocess.Popen(
            command,
            cwd=disk,
            env={**os.environ, "PYTHONUNBUFFERED": "1", MANY_NODES: "1", **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        nodes.append(node)
        said = ""
        for line in node.stdout:
            if "Ray runtime started" in (said := said + line):
                return node
        pytest.fail(said)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # for Ray's sockets
        monkeypatch.setenv("RAY_TMPDIR", short)
        yield start
        for node in nodes:
            if node.poll() is None:
                kill(node)


@pytest.mark.skipif(sys.platform != "linux", reason="needs several loopback addresses")
def test_no_run_is_lost_or_counted_twice_when_a_node_dies(start_node, spawn, tmp_path):
    port, stalled = free_port(), tmp_path / "stalled"
    start_node("--head", f"--node-ip-address={HEAD}", f"--port={port}", "--include-dashboard=false")
    doomed = start_node(
        f"--address={HEAD}:{port}", f"--node-ip-address={SECOND}", STALL_AND_TOUCH=str(stalled)
    )
    sweep = spawn(*SWEEP, "--seeds", "0-9", "--ray", f"{HEAD}:{port}")
    wait_until(stalled.exists, sweep)
    kill(doomed)
    out, err = sweep.communicate(timeout=PATIENCE)
    assert sweep.returncode == 0, err
    runs = json.loads(out)["runs"]
    assert [run["seed"] for run in runs] == [*range(10)] and all(run["solved"] for run in runs)
    assert err.count("solved at") == 10 and not any((tmp_path / "b" / "runs").iterdir())


def test_a_wrong_address_fails_at_once(cli, silent_port):
    for address in (f"127.0.0.1:{silent_port}", "local"):
        status, _, err = cli(*SWEEP, "--ray", address)
        assert status == 2 and "cannot join the Ray cluster" in err
