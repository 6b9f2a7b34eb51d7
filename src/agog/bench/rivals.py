"""Runs other people's trainers in their own interpreters, and times them as agog is timed.

All of them build on Stable-Baselines3, whose monitor writes a line for each episode as it ends.
Those lines are scored as agog's are, so no rival is patched and one rule judges every run.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agog.bench.outside import sb3_settings
from agog.bench.suites import Contender, Trial
from agog.envs.episodes import WINDOW, StartOrder, Window, figures
from agog.envs.success import Episode, SuccessRule
from agog.envs.task import Task
from agog.errors import AgogError, require, unknown

NAMES = ("sb3", "rlexplore", "rlexplore-repaired", "deir-authors")
SCRIPTS = Path(__file__).parent / "outside"
STARTING = b"Collecting rollouts"  # what each prints just before its first step
POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Homes:
    """Where the rivals are installed: two interpreters, and a checkout of DEIR."""

    rlexplore_python: str | None = None
    deir_python: str | None = None
    deir_folder: str | None = None


def can_run(contender: Contender, trial: Trial) -> bool:
    """The rivals have no access to agog's noise, and DEIR's code reads only images."""
    readable = contender.reward != "deir-authors" or trial.env.startswith("MiniGrid-")
    return readable and trial.noise is None


def check(contender: Contender, homes: Homes | None) -> None:
    """Raise if a rival is not where it should be, or a setting is misspelt."""
    homes = homes or Homes()
    if contender.reward == "deir-authors":
        interpreter(homes.deir_python, "--deir-python")
        if homes.deir_folder is None or not Path(homes.deir_folder, "src/train.py").is_file():
            raise AgogError("deir-authors needs --deir-folder, a checkout of swan-utokyo/deir")
        return
    if contender.reward == "sb3":
        require("stable_baselines3", "sb3")
    else:
        interpreter(homes.rlexplore_python, "--rlexplore-python")
    for name in contender.settings.keys() - sb3_settings.NAMES:
        raise unknown("setting", name, sb3_settings.NAMES)


def interpreter(path: str | None, option: str) -> str:
    """The absolute path of a rival's Python. Links are kept, since they select its environment."""
    found = path and shutil.which(path)
    if not found:
        raise AgogError(f"{option} must name the Python of that rival's environment, not {path!r}")
    return str(Path(found).absolute())


def one_thread() -> dict[str, str]:
    """The environment variables of a rival's process."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    return {**os.environ, **threads, "PYTHONUNBUFFERED": "1", "CUDA_VISIBLE_DEVICES": ""}


def run(
    trial: Trial,
    contender: Contender,
    seed: int,
    minutes: float | None,
    homes: Homes | None,
    scratch: str,
) -> dict[str, Any]:
    """Train a rival until it solves the task or reaches a limit. Returns the result's figures."""
    homes, variables, logs = homes or Homes(), one_thread(), Path(scratch).absolute()
    if contender.reward == "deir-authors":
        variables["PYTHONPATH"] = folder = str(Path(homes.deir_folder or "").absolute())
        options = {"game_name": trial.env, "run_id": seed, "log_dir": logs, "total_steps": 10**9}
        command = [interpreter(homes.deir_python, "--deir-python"), f"{folder}/src/train.py"]
        command += [
            f"--{name}={value}" for name, value in {**options, **contender.settings}.items()
        ]
    else:
        python = sys.executable if contender.reward == "sb3" else homes.rlexplore_python
        settings = sb3_settings.of(contender.reward, trial.env) | dict(contender.settings)
        command = [interpreter(python, "--rlexplore-python"), str(SCRIPTS / "train_sb3.py")]
        command += [trial.env, str(seed), json.dumps(settings)]
    before, output = os.times(), subprocess.PIPE
    with (
        (logs / "errors.txt").open("wb") as errors,
        subprocess.Popen(command, cwd=logs, env=variables, stdout=output, stderr=errors) as process,
    ):
        try:
            result = _watch(process, logs, trial, 60 * (minutes or math.inf))
        finally:
            process.kill()
    if result is None:
        tail = (logs / "errors.txt").read_text(errors="replace").strip().splitlines()[-3:]
        raise AgogError(f"{contender.reward} ended early: {' '.join(tail)}")
    after = os.times()
    backend = "gym" if contender.reward == "deir-authors" else "gymnasium"
    return result | {"backend": backend, "cpu_seconds": sum(after[2:4]) - sum(before[2:4])}


def _watch(
    process: subprocess.Popen, logs: Path, trial: Trial, seconds: float
) -> dict[str, Any] | None:
    assert process.stdout is not None
    if not any(STARTING in line for line in process.stdout):
        return None
    started, task = time.time(), Task(trial.env)
    os.set_blocking(process.stdout.fileno(), False)
    monitors = [_Monitor(path) for path in logs.rglob("*monitor.csv")]
    window, order = Window(SuccessRule(trial.success, task.threshold)), StartOrder()
    goal, played = trial.limits().goal, [0] * len(monitors)
    curve: list[list[Any]] = []
    steps, solved, elapsed = 0, False, 0.0
    while not solved and steps < trial.steps and elapsed < seconds:
        time.sleep(POLL_SECONDS)
        process.stdout.read()  # so that the pipe never fills
        if process.poll() is not None:
            return None
        elapsed = min(time.time() - started, seconds)
        news = sorted((*row, env) for env, each in enumerate(monitors) for row in each.news())
        for end, env_steps, length, total, env in news:
            if end - started > seconds:
                break
            # The envs move in step, so one env's count gives the total.
            steps, played[env] = max(steps, env_steps * len(monitors)), env_steps
            terminated = length < (task.time_limit or math.inf)
            order.add(env_steps - length, env, Episode(total, length, 0.0, terminated))
            window.extend(order.release(min(played)))
            if (score := window.score()) is not None:
                curve.append([steps, *figures(score).values()])
                # A rival is taken at its training's word, where agog's policy must be confirmed.
                solved = goal is not None and score.episodes == WINDOW and goal.lead(score) >= 0
            if solved or steps >= trial.steps:
                elapsed = end - started
                break
    return {
        "solved": solved,
        "steps": steps,
        **figures(window.score()),
        "seconds": elapsed,
        "reference_success": None,
        "reference_return": None,
        "curve": curve,
    }


class _Monitor:
    """Follows one env's file: a line of JSON, a header, then return, length and time."""

    def __init__(self, path: Path) -> None:
        self.path, self.steps = path, 0
        with path.open("rb") as file:
            self.origin = json.loads(file.readline().removeprefix(b"#"))["t_start"]
            file.readline()
            self.position = file.tell()

    def news(self) -> Iterator[tuple[float, int, int, float]]:
        """Yield the time, this env's steps so far, the length and the return of new episodes."""
        with self.path.open("rb") as file:
            file.seek(self.position)
            lines = [line for line in file if line.endswith(b"\n")]
        for line in lines:
            total, length, elapsed = line.split(b",")[:3]
            self.position += len(line)
            self.steps += int(length)
            yield self.origin + float(elapsed), self.steps, int(length), float(total)
