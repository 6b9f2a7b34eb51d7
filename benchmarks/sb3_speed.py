"""The share of plain PPO's steps/s that `curious(PPO)` keeps on one-hot MiniGrid, in CPU time.

python benchmarks/sb3_speed.py
"""

import time

import numpy as np
import torch
from sb3_learning import make_model

STEPS, TURNS = 8192, 4


def seconds(model):
    started = time.process_time()
    model.learn(STEPS)
    return time.process_time() - started


torch.set_num_threads(1)
models = [make_model("keycorridor", kind, 0) for kind in ("plain", "curious")]
plain, curious = np.sum([[*map(seconds, models)] for _ in range(1 + TURNS)][1:], 0)
print(f"plain {TURNS * STEPS / plain:,.0f} steps/s, curious {plain / curious:.0%} of that")
