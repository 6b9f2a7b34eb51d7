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
# cores, processes, threads, back end, steps
RUNS = [
    (1, 1, 1, "envpool", 300_000),
    (2, 1, 1, "envpool", 300_000),
    (2, 1, 2, "envpool", 300_000),
    (2, 2, 1, "envpool", 600_000),
    (1, 1, 1, "gymnasium", 75_000),
    (2, 2, 1, "gymnasium", 150_000),
]


def train(cores, processes, threads, backend, steps):
    os.sched_setaffinity(0, CORES[:cores])
    flags = f"--json --steps {steps} --threads {threads} --backend {backend}".split()
    command = ["-m", "agog", "train", "MiniGrid-KeyCorridorS3R3-v0", *flags]
    if processes > 1:
        command = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}", *command]
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, *command]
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
    train(1, 1, 1, "envpool", 10_000)  # warms the caches
    # Taking turns spreads a shared machine's slow spells over all.
    rounds = [(plain_sb3(20_480), [train(*run) for run in RUNS]) for _ in range(3)]
    rival = np.median([speed for speed, _ in rounds])
    print(f"Stable-Baselines3, 1 core: {rival:,.0f} steps/s")
    for run, figures in zip(RUNS, np.swapaxes([runs for _, runs in rounds], 0, 1), strict=True):
        speed, megabytes, start_up = np.median(figures, 0)
        print(
            f"{run[3]}, {run[0]} cores, {run[1]} processes, {run[2]} threads: {speed:,.0f} steps/s "
            f"({figures[:, 0].min():,.0f} to {figures[:, 0].max():,.0f}; {speed / rival:.1f} ×), "
            f"{megabytes:,.0f} MB, {start_up:.1f} s outside training"
        )
