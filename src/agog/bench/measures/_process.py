"""Runs a command of agog in a process of its own, for what it costs."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from agog.errors import AgogError

POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Finished:
    """The command's JSON, its time, and the peak memory of its largest process."""

    result: Any
    seconds: float
    cpu_seconds: float
    megabytes: float


def require_linux() -> None:
    if sys.platform != "linux":
        raise AgogError("this benchmark runs only on Linux")


def agog(
    *arguments: object,
    source: Path | None = None,
    processes: int = 1,
    poll: Callable[[int], None] | None = None,
) -> Finished:
    """`source` is the `src` of another checkout. `poll` is given the process's id as it runs."""
    require_linux()
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}"] * (processes > 1)
    command = [sys.executable, *launcher, "-m", "agog", *map(str, arguments), "--json"]
    # The current folder would come first, and could hide the agog that is to be measured.
    env = os.environ | {"PYTHONSAFEPATH": "1"} | ({"PYTHONPATH": str(source)} if source else {})
    started = time.perf_counter()
    with TemporaryFile() as output, subprocess.Popen(command, stdout=output, env=env) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG if poll else 0))[0] and poll:
            poll(process.pid)
            time.sleep(POLL_SECONDS)
        seconds, (_, status, usage) = time.perf_counter() - started, ended
        if status:
            raise AgogError(f"this failed: {' '.join(command)}")
        output.seek(0)
        cpu_seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
        return Finished(json.load(output), seconds, cpu_seconds, megabytes)
