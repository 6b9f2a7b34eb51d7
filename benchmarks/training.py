"""`agog train` on KeyCorridorS3R3: steps/s, memory and start-up, beside plain Stable-Baselines3.

python benchmarks/training.py

Linux only.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import torch
from sb3_learning import make_model

CORES = sorted(os.sched_getaffinity(0))
# cores, threads, back end, steps
RUNS = [
    (1, 1, "envpool", 200_000),
    (2, 1, "envpool", 200_000),
    (2, 2, "envpool", 200_000),
    (1, 1, "gymnasium", 50_000),
]


def train(cores, threads, backend, steps):
    os.sched_setaffinity(0, CORES[:cores])
    flags = f"--json --steps {steps} --threads {threads} --backend {backend}".split()
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "agog", "train", "MiniGrid-KeyCorridorS3R3-v0", *flags]
        process = subprocess.Popen([*command, "--out", out], stdout=subprocess.PIPE)
        summary, usage = json.load(process.stdout), os.wait4(process.pid, 0)[2]
    start_up = summary["seconds"] - summary["training_seconds"]
    return steps / summary["training_seconds"], usage.ru_maxrss / 1024, start_up


def plain_sb3(steps):
    os.sched_setaffinity(0, CORES[:1])
    torch.set_num_threads(1)
    model, started = make_model("keycorridor", "plain", 0).learn(2048), time.perf_counter()
    model.learn(steps)
    return steps / (time.perf_counter() - started)


if __name__ == "__main__":
    train(1, 1, "envpool", 10_000)  # warms the caches
    rival = plain_sb3(20_480)
    print(f"Stable-Baselines3, 1 core: {rival:,.0f} steps/s")
    for run in RUNS:
        speed, megabytes, start_up = np.median([train(*run) for _ in range(3)], 0)
        print(
            f"{run[2]}, {run[0]} cores, {run[1]} threads: {speed:,.0f} steps/s "
            f"({speed / rival:.1f} ×), {megabytes:,.0f} MB, {start_up:.1f} s outside training"
        )
