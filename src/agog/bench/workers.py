"""Where a sweep's runs are carried out: in local processes, or on a Ray cluster."""

import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agog.bench.jobs import Job, carry_out
from agog.errors import AgogError, require

RETRIES = 5  # of a run whose Ray worker or node dies
CONNECT_SECONDS = 10

Submit = Callable[[Job], Future]


def finished(submit: Submit, jobs: Sequence[Job]) -> Iterator[tuple[Job, Future]]:
    """Yield each job once, as it ends."""
    futures = {submit(job): job for job in jobs}
    for future in as_completed(futures):
        yield futures[future], future


def cores() -> list[int]:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


@contextmanager
def local(count: int, runs: Path, pinned: bool = False) -> Iterator[Submit]:
    """Start up to `count` processes. With `pinned`, each keeps to a core, with all it starts."""
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    started = context.Value("i", 0) if pinned else None
    pool = ProcessPoolExecutor(count, context, _start_worker, (lifeline, started))
    try:
        yield lambda job: pool.submit(carry_out, job, runs)
    finally:
        held.close()
        pool.shutdown(cancel_futures=True)


def _start_worker(lifeline: Connection, started: Any) -> None:
    def end_with_the_sweep() -> None:
        wait([lifeline])  # closed when the sweep ends, however it ends
        if os.name == "posix":
            os.killpg(os.getpid(), signal.SIGKILL)  # with any rival that it started
        os._exit(0)

    if started is not None and hasattr(os, "sched_setaffinity"):
        with started.get_lock():
            os.sched_setaffinity(0, [cores()[started.value % len(cores())]])
            started.value += 1
    if os.name == "posix":
        os.setpgrp()
    threading.Thread(target=end_with_the_sweep, daemon=True).start()


@contextmanager
def cluster(address: str) -> Iterator[Submit]:
    """Join a running Ray cluster. Results come back by value, so nodes need no shared disk."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = require("ray", "ray")
    try:
        if address != "auto":  # Ray would go on trying a wrong address for many minutes
            place = urlsplit(address if "://" in address else f"//{address}")
            if not (place.hostname and place.port):
                raise ValueError("write it as HOST:PORT, or 'auto'")
            socket.create_connection((place.hostname, place.port), CONNECT_SECONDS).close()
        ray.init(address=address, logging_level="WARNING")
    # RuntimeError is Ray's word for a cluster that runs another release of it, or of Python.
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise AgogError(f"cannot join the Ray cluster at {address!r}: {error}") from error
    # Ray stops a draining node's workers with a signal, which interrupts their runs.
    remote = ray.remote(max_retries=RETRIES, retry_exceptions=[InterruptedError])(carry_out)

    def submit(job: Job) -> Future:
        config = job.config()
        needs = {"num_cpus": config.threads, "num_gpus": int(config.device.startswith("cuda"))}
        return remote.options(name=job.key, **needs).remote(job).future()

    try:
        yield submit
    finally:
        ray.shutdown()
