"""The share of plain PPO's steps/s that `curious(PPO)` keeps on one-hot MiniGrid, in CPU time."""

import time
from typing import Annotated, Any

import numpy as np
import torch

from agog.bench.measures import Rows
from agog.bench.measures.sb3_learning import make_model
from agog.settings import checked

TURNS = 4


def measure(*, steps: Annotated[int, "Of each learner's turn."] = 8192) -> Rows:
    def seconds_a_step(model: Any) -> float:
        started = time.process_time()
        taken = model.learn(steps).num_timesteps
        return (time.process_time() - started) / taken

    checked("steps", steps, int, low=1)
    torch.set_num_threads(1)
    models = [make_model("keycorridor", kind, 0) for kind in ("plain", "curious")]
    _warm_up, *turns = ([*map(seconds_a_step, models)] for _ in range(1 + TURNS))
    plain, curious = np.mean(turns, 0)
    yield {
        "plain_per_second": 1 / plain,
        "curious_per_second": 1 / curious,
        "share": plain / curious,
    }
