"""`--workers`: the same play as in one process, and no process left behind."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import agog
from agog import AgogError
from agog.checkpoint.run_folder import RunFolder
from agog.envs import workers
from agog.envs.faults import EnvError
from agog.envs.task import Task
from agog.training import watchdog

linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def unruly(fault=lambda: None):
    """A factory of envs that do `fault` on action 2. Workers cannot import a local class."""

    class Unruly(gym.Env):
        observation_space = gym.spaces.Dict(at=gym.spaces.Box(0, 1, (2,)))
        action_space = gym.spaces.Discrete(3)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return {"at": self.np_random.random(2)}, {}

        def step(self, action):
            if action == 2:
                fault()
            print("a simulator's chatter")
            at = self.np_random.random(2)
            info = {"lock": threading.Lock(), 3: 4, "x": at[0], "torch": "torch" in sys.modules}
            return {"at": at}, at[1] + action, bool(at[0] > 0.8), False, info

        def action_masks(self):
            return self.np_random.random(3) > 0.5

    return lambda: Unruly()


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_any_number_of_workers_play_alike(monkeypatch):
    for name in list(gym.registry):  # workers get every id, and other tests' may import PyTorch
        monkeypatch.delitem(gym.registry, name)
    gym.register("Unruly-v0", unruly())  # only this process has the id
    task = Task.of(lambda: gym.make("Unruly-v0", disable_env_checker=True), noise="static")

    def play(count):
        with closing(task.make_vector(lambda *_: 3, 0, workers=count)) as envs:
            told = [envs.reset(seed=5)[0]["at"].copy()]
            for actions in np.random.default_rng(0).integers(3, size=(30, 3)):
                obs, *outcome, info = envs.step(actions)
                told += [obs["at"].copy(), obs["noise"].copy(), *outcome]
                told += [info.get("x"), info.get("action_mask")]
                assert not (count and any(info.get("torch", ())))
        return told

    alone = play(0)
    for count in (2, 4):
        np.testing.assert_equal(play(count), alone)
    del gym.registry["Unruly-v0"]


def test_a_seed_gives_the_same_run(tmp_path):
    def weights(count):
        run = agog.train(
            "CartPole-v1",
            steps=300,
            workers=count,
            out=tmp_path / str(count),
            num_envs=3,
            rollout=32,
        )
        return RunFolder(run.path).load()["agent"]

    np.testing.assert_equal(weights(2), weights(0))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: 1 / 0, r"(?s)env 2 failed in step: ZeroDivisionError.*test_workers.py"),
        (lambda: os._exit(7), r"worker 1 \(envs 2 to 3\) died, with status 7"),
        (lambda: time.sleep(99), "has not answered"),
    ],
)
def test_a_fault_is_named_and_the_workers_end(fault, cause, monkeypatch):
    monkeypatch.setattr(workers, "CLOSING", 0.2)
    task = Task.of(unruly(fault))
    with closing(task.make_vector(4, 0, workers=2)) as made, watchdog.Watchdog() as watch:
        envs = watch.open(lambda: made)
        envs.reset(seed=0)
        monkeypatch.setattr(watchdog, "LIMIT", 1.0)
        with pytest.raises(EnvError, match=cause):
            envs.step(np.array([0, 0, 2, 0]))
    assert all(worker.process.poll() is not None for worker in made.workers)


def test_what_cannot_be_sent_is_refused():
    lock = threading.Lock()
    with pytest.raises(AgogError, match=r"cannot be sent to a worker.*lock"):
        Task.of(unruly(lambda: lock)).make_vector(2, 0, workers=1)
    with pytest.raises(AgogError, match="--workers needs"):
        Task.of(unruly()()).make_vector(2, 0, workers=1)


SCRIPT = """
import ctypes, gymnasium as gym, numpy as np, signal
from agog.envs.task import Task

class Stuck(gym.Wrapper):
    def step(self, action):
        if action:
            print("stuck", flush=True)
            ctypes.PyDLL(None).sleep(99)  # it keeps Python's lock
        return self.env.step(action)

envs = Task.of(lambda: Stuck(gym.make("CartPole-v1"))).make_vector(1, 0, workers=1)
envs.reset()
print(envs.workers[0].process.pid, flush=True)
signal.sigwait([signal.SIGINT])
envs.step(np.array([0]))
envs.step(np.array([1]))
"""


@linux
def test_a_worker_outlives_ctrl_c_but_not_its_parent():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    script = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])" + SCRIPT
    with subprocess.Popen([sys.executable, "-c", script], process_group=0, **pipes) as parent:
        try:
            worker = int(parent.stdout.readline())
            os.killpg(parent.pid, signal.SIGINT)
            os.kill(worker, signal.SIGTERM)
            assert parent.stdout.readline() == "stuck\n" and alive(worker)
        finally:
            parent.kill()
    deadline = time.time() + 10
    while alive(worker):
        assert time.time() < deadline
        time.sleep(0.05)
