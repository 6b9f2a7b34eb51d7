"""Runs users' agents, and stops the test with the place where one raises, hangs or dies."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from multiprocessing.connection import wait
from typing import Any

from agog.errors import AgogError
from agog.settings import checked, resolve

POLL_SECONDS = 0.1
IMPORT_SECONDS = 120.0
STARTING = -1

# work(agent, job, pulse) does one job, and keeps its run in pulse[1] and its step in pulse[2].
# Until it first sets the step it is starting, and has longer to import and to compile.
Work = Callable[[Any, Any, Any], Any]
# place(job, run, step) says in words where that is.
Place = Callable[[int, int, int], str]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def watched(
    name: str,
    agent: Any,
    work: Work,
    jobs: Sequence[Any],
    place: Place,
    timeout: float,
    workers: int = 1,
) -> list[Any]:
    """Return each job's result.

    An agent named `module:Name` runs in processes of its own, and may take `timeout` seconds for a
    step. An object runs in this process, where a hang cannot be stopped.
    """
    checked("timeout", timeout, float, low=POLL_SECONDS)

    def failure(pulse: Any, cause: str) -> AgogError:
        job, run, step = pulse
        where = "as it started" if job == STARTING else f"in {place(job, run, max(step, 0))}"
        return AgogError(f"the agent {name} failed {where}: {cause}")

    if not isinstance(agent, str):
        pulse = [STARTING, 0, STARTING]
        try:
            return _do(agent, work, list(enumerate(jobs)), pulse)
        except Exception as error:
            raise failure(pulse, _described(error)) from error

    context, workers = multiprocessing.get_context("spawn"), min(workers, len(jobs))
    results: list[Any] = [None] * len(jobs)
    with ExitStack() as stack:
        running: dict[Any, Any] = {}
        for first in range(workers):
            pulse, (reader, writer) = (
                context.RawArray("q", [STARTING, 0, STARTING]),
                context.Pipe(False),
            )
            share = list(enumerate(jobs))[first::workers]
            process = context.Process(target=_serve, args=(agent, work, share, pulse, writer))
            process.start()
            for close in (reader.close, process.join, process.kill):
                stack.callback(close)
            writer.close()
            running[reader] = first, pulse
        # Polls are counted, not seconds, so that a machine that sleeps raises no false alarm.
        still = dict.fromkeys(running, ((), 0))
        while running:
            ready: list[Any] = wait(list(running), POLL_SECONDS)
            for reader in ready:
                first, pulse = running.pop(reader)
                try:
                    reply = reader.recv()
                except EOFError:
                    reply = "its process died"
                if isinstance(reply, str):
                    raise failure(pulse, reply)
                results[first::workers] = reply
            for reader, (_, pulse) in running.items():
                now, (before, polls) = tuple(pulse), still[reader]
                still[reader] = now, (polls + 1) * (now == before)
                limit = max(timeout, IMPORT_SECONDS * (now[2] == STARTING))
                if still[reader][1] * POLL_SECONDS > limit:
                    raise failure(now, f"it gave no answer in {limit:g} s (see --timeout)")
    return results


def _do(agent: Any, work: Work, jobs: list[tuple[int, Any]], pulse: Any) -> list[Any]:
    results = []
    for index, job in jobs:
        pulse[0], pulse[1], pulse[2] = index, 0, STARTING
        results.append(work(agent, job, pulse))
    return results


def _serve(name: str, work: Work, jobs: list[tuple[int, Any]], pulse: Any, writer: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    try:
        agent = resolve("agent", name, {})
        writer.send(_do(agent, work, jobs, memoryview(pulse).cast("B").cast("q")))
    except BaseException as error:
        writer.send(_described(error))


def _described(error: BaseException) -> str:
    return str(error) if isinstance(error, AgogError) else f"{type(error).__name__}: {error}"
