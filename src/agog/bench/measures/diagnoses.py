"""What is diagnosed in runs that are made to have each fault, and in healthy ones."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from agog.bench.measures import Rows
from agog.envs.task import Task
from agog.training.config import Limits, RunConfig
from agog.training.run import train

CORRIDOR, DOOR = "MiniGrid-KeyCorridorS3R3-v0", "MiniGrid-DoorKey-6x6-v0"
WALLED_IN = {"desc": ["SFH", "FHH", "HHG"], "is_slippery": False}
RECKLESS = {"entropy": 0.0, "learning_rate": 0.02, "clip": 100.0, "epochs": 10}

# The fault that each run is made to have, if any; its task, steps, reward and settings.
CASES: list[tuple[str | None, Task, int, str, dict[str, Any]]] = [
    ("chasing noise", Task(CORRIDOR, noise="static"), 30_000, "rnd", {}),
    ("bonus drowning the task's reward", Task(DOOR), 40_000, "wonder", {"weight": 10.0}),
    ("policy collapsed", Task(DOOR), 40_000, "none", RECKLESS),
    ("no reward ever seen", Task("MountainCar-v0"), 20_000, "none", {}),
    ("nothing left to learn", Task("FrozenLake-v1", WALLED_IN), 25_000, "wonder", {}),
    (None, Task(DOOR), 80_000, "wonder", {}),
    (None, Task(DOOR, noise="remote"), 80_000, "wonder", {}),
    (None, Task("CartPole-v1"), 50_000, "wonder", {}),
    (None, Task("Acrobot-v1"), 50_000, "rnd", {}),
    (None, Task("Pendulum-v1"), 50_000, "wonder", {}),
    (None, Task("FrozenLake-v1"), 60_000, "wonder", {}),
]


def measure(
    *,
    steps: Annotated[int | None, "For every run, in place of its own."] = None,
    out: Annotated[Path | None, "Keep the runs in this folder."] = None,
) -> Rows:
    with TemporaryDirectory() as scratch:
        for number, (fault, task, usual, reward, overrides) in enumerate(CASES):
            config = RunConfig(task, Limits(steps or usual), reward, overrides=overrides)
            summary = train(config, Path(out or scratch, str(number)))
            found = list(summary["diagnosis"])
            row = {"task": task.env, "noise": task.noise, "reward": reward, "made_for": fault}
            right = fault in found if fault else not found
            yield row | {"return": summary["return"], "found": found, "ok": right}
