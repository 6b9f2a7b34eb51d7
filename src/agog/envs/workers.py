"""The back end for slow simulators: `SerialEnvs`, shared out among worker processes."""

import logging
import marshal
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BytesIO
from itertools import pairwise
from operator import itemgetter
from types import CodeType
from typing import IO, Any, cast

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from agog.envs.faults import EnvError, blaming
from agog.envs.serial import Infos, check_alike
from agog.errors import AgogError
from agog.transitions import map_leaves

CLOSING = 2.5  # seconds for the envs to close, which is within the watchdog's grace
# Not multiprocessing: its fork copies threads and GPU contexts, and its spawn reruns `__main__`.
START = "import sys; sys.path[:] = sys.argv[1:]; from agog.envs.worker import main; main()"


class WorkerEnvs(VectorEnv):
    """Plays exactly as `SerialEnvs(make, count)` does. Each worker has a run of the envs."""

    autoreset_mode = AutoresetMode.NEXT_STEP

    def __init__(
        self, make: Callable[[], gym.Env], count: Callable[[Any], int], workers: int
    ) -> None:
        self.workers: list[Worker] = []
        recipe = _recipe(make)
        try:
            # All start at once, but only the first makes an env before their number is known.
            self.workers += (Worker(number) for number in range(workers))
            self.workers[0].send(recipe, 0)
            first = self.workers[0].receive()
            self.single_observation_space = first.observation_space
            self.single_action_space = first.action_space
            self.num_envs = count(first)
            _stop(self.workers[self.num_envs :])
            del self.workers[self.num_envs :]
            edges = np.linspace(0, self.num_envs, len(self.workers) + 1).astype(int).tolist()
            for worker, (start, end) in zip(self.workers, pairwise(edges), strict=True):
                worker.rows = slice(start, end)
                if start:
                    worker.send(recipe, start)
            for worker in self.workers[1:]:
                own = worker.receive()
                with blaming(f"env {worker.rows.start} failed in make"):
                    check_alike(own, first)
            self._ask((worker.rows.stop - worker.rows.start,) for worker in self.workers)
        except BaseException:
            self.close()
            raise

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, Any]:
        return _joined(
            self._ask(("reset", {"seed": seed, "options": options}) for _ in self.workers)
        )

    def step(self, actions: Any) -> Any:
        shares = (map_leaves(itemgetter(worker.rows), actions) for worker in self.workers)
        return _joined(self._ask(("step", {"actions": share}) for share in shares))

    def close_extras(self, **_: Any) -> None:
        _stop(self.workers)

    def _ask(self, messages: Iterable[tuple]) -> list[Any]:
        for worker, message in zip(self.workers, messages, strict=True):
            worker.send(*message)
        return [worker.receive() for worker in self.workers]


class Worker:
    """A process that runs `agog.envs.worker`, and answers each message with one."""

    def __init__(self, number: int) -> None:
        self.number, self.rows = number, slice(0, 0)
        self.process = subprocess.Popen(
            [sys.executable, "-c", START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OMP_NUM_THREADS": "1", **os.environ},
            start_new_session=True,  # Ctrl-C is for the run, which needs its envs until it saves
        )
        self.pipes = cast(tuple[IO[bytes], IO[bytes]], (self.process.stdin, self.process.stdout))

    def __str__(self) -> str:
        envs = f" (envs {self.rows.start} to {self.rows.stop - 1})" if self.rows.stop else ""
        return f"worker {self.number}{envs}"

    def send(self, *message: Any) -> None:
        with suppress(OSError):  # it has died, and `receive` says how
            self.pipes[0].write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            self.pipes[0].flush()

    def receive(self) -> Any:
        try:
            answer = pickle.load(self.pipes[1])
        except (EOFError, pickle.UnpicklingError):
            status = self.process.wait()
            how = f"status {status}" if status >= 0 else signal.Signals(-status).name
            raise EnvError(f"{self} died, with {how}") from None
        if isinstance(answer, EnvError):
            raise answer
        return answer

    def kill(self) -> None:
        """End it, and whatever its envs have started."""
        if hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()


class _Pickler(cloudpickle.Pickler):
    """Keeps the names of source files, for tracebacks. Some releases of cloudpickle drop them."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)

    @classmethod
    def dumps(cls, value: Any) -> bytes:
        cls(file := BytesIO()).dump(value)
        return file.getvalue()


def _stop(workers: list[Worker]) -> None:
    """A worker closes its envs when its pipes close."""
    deadline = time.monotonic() + CLOSING
    try:
        for pipe in (pipe for worker in workers for pipe in worker.pipes):
            with suppress(OSError):
                pipe.close()
        for worker in workers:
            try:
                worker.process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                logging.getLogger("agog").warning(f"agog: {worker} does not answer, and is killed")
                if hasattr(signal, "SIGUSR1"):
                    worker.process.send_signal(signal.SIGUSR1)  # it prints where it is
                    time.sleep(0.05)
    finally:
        for worker in workers:
            worker.kill()


def _recipe(make: Callable[[], gym.Env]) -> tuple[int, bytes, list[bytes]]:
    """What a new process needs to call `make`, which may use any id that is registered here."""
    specs = []
    for spec in gym.registry.values():
        with suppress(Exception):
            specs.append(_Pickler.dumps(spec))
    try:
        return os.getpid(), _Pickler.dumps(make), specs
    except Exception as error:
        raise AgogError(
            f"the environment cannot be sent to a worker ({error}). Let its factory open files, "
            "locks and connections itself, or leave out --workers"
        ) from error


def _joined(answers: list[tuple]) -> Any:
    *arrays, infos = zip(*answers, strict=True)
    joined = (map_leaves(lambda *shares: np.concatenate(shares), *trees) for trees in arrays)
    return *joined, Infos([info for share in infos for info in share])
