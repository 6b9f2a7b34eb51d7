"""Trains runs made to have each fault, and healthy ones, and prints what is diagnosed.

python benchmarks/diagnoses.py [FOLDER]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from agog.envs.task import Task
from agog.training.config import Limits, RunConfig
from agog.training.run import train

CORRIDOR, DOOR = "MiniGrid-KeyCorridorS3R3-v0", "MiniGrid-DoorKey-6x6-v0"
WALLED_IN = {"desc": ["SFH", "FHH", "HHG"], "is_slippery": False}
RECKLESS = {"entropy": 0.0, "learning_rate": 0.02, "clip": 100.0, "epochs": 10}

# The fault that each run is made to have, if any; its task, steps, reward and settings.
CASES = [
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


def main(folder: Path) -> int:
    wrong = 0
    for number, (fault, task, steps, reward, overrides) in enumerate(CASES):
        summary = train(
            RunConfig(task, Limits(steps), reward, overrides=overrides), folder / str(number)
        )
        found = summary["diagnosis"]
        right = fault in found if fault else not found
        wrong += not right
        print(
            f"{'ok' if right else 'WRONG':5} {task.env} {task.noise or ''} {reward}: made for "
            f"{fault or 'health'}; return {summary['return']:.3g}; found {list(found)}",
            flush=True,
        )
    return wrong


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sys.exit(main(Path([*sys.argv, scratch][1])))
