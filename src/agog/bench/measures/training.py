"""Steps/s, memory and start-up of `agog train`, beside Stable-Baselines3 or another checkout."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import numpy as np
import torch

from agog.bench import workers
from agog.bench.measures import Row, Rows, _process
from agog.errors import AgogError
from agog.settings import checked

TASK = "MiniGrid-KeyCorridorS3R3-v0"
WARM_UP_STEPS = 10_000


class Case(NamedTuple):
    backend: str
    cores: int
    processes: int
    threads: int


CASES = (
    Case("envpool", 1, 1, 1),
    Case("envpool", 2, 1, 1),
    Case("envpool", 2, 1, 2),
    Case("envpool", 2, 2, 1),
    Case("gymnasium", 1, 1, 1),
    Case("gymnasium", 2, 2, 1),
)


def measure(
    *,
    against: Annotated[Path | None, "The src folder of another checkout, to time in turn."] = None,
    steps: Annotated[int, "Of a process on envpool. Gymnasium takes a quarter."] = 300_000,
    rounds: Annotated[int, "Runs of each case."] = 3,
    cores: Annotated[int, "Leave out the cases that need more."] = 2,
) -> Rows:
    _process.require_linux()
    checked("steps", steps, int, low=16)
    checked("rounds", rounds, int, low=1)
    if against is not None and not (against / "agog" / "__init__.py").is_file():
        raise AgogError(f"--against takes the src folder of a checkout; {against} holds no agog")
    cores = min(checked("cores", cores, int, low=1), len(workers.cores()))
    cases = [c for c in CASES if c.cores <= cores and find_spec(c.backend)]
    sources = [None] if against is None else [None, against.resolve()]
    for source in sources:  # each compiles its own loops
        for case in cases:
            if case.cores == 1:
                _train(case, min(steps, WARM_UP_STEPS), source)
    runs: dict[tuple[Case, Path | None], list[Row]] = {(c, s): [] for c in cases for s in sources}
    rival = []
    # Taking turns spreads a shared machine's slow spells over all.
    for turn in range(rounds):
        rival += [_plain_sb3(steps // 15)] if find_spec("stable_baselines3") else []
        for case in cases:
            for source in sources[:: -1 if turn % 2 else 1]:
                runs[case, source].append(_train(case, steps, source))
    if rival:
        yield {"sb3_per_second": np.median(rival)}
    for case in cases:
        ours = runs[case, None]
        speeds = [run["per_second"] for run in ours]
        row = case._asdict() | {key: np.median([run[key] for run in ours]) for key in ours[0]}
        row |= {"slowest": min(speeds), "fastest": max(speeds)}
        yield row | {"times_sb3": np.median(speeds) / np.median(rival) if rival else None}
    for case in cases if against else ():
        speeds, other = ([run["per_second"] for run in runs[case, source]] for source in sources)
        low, middle, high = np.percentile(np.divide(speeds, other), [0, 50, 100])
        ratios = {"ratio": middle, "lowest_ratio": low, "highest_ratio": high}
        yield case._asdict() | {"other_per_second": np.median(other), **ratios}


@contextmanager
def _pinned(count: int) -> Iterator[None]:
    allowed = workers.cores()
    os.sched_setaffinity(0, allowed[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _train(case: Case, steps: int, source: Path | None) -> Row:
    steps = case.processes * steps // (1 if case.backend == "envpool" else 4)
    flags = "--steps", steps, "--threads", case.threads, "--backend", case.backend
    with _pinned(case.cores), TemporaryDirectory() as out:
        run = _process.agog(
            "train", TASK, *flags, "--out", out, source=source, processes=case.processes
        )
    seconds = run.result["training_seconds"]
    return {
        "per_second": run.result["steps"] / seconds,
        "evaluating": run.result.get("eval_seconds", 0) / seconds,  # release 0.1 has no evaluations
        "megabytes": run.megabytes,
        "start_up_seconds": run.result["seconds"] - seconds,
    }


def _plain_sb3(steps: int) -> float:
    from agog.bench.measures.sb3_learning import make_model

    torch.set_num_threads(1)
    with _pinned(1):
        model, started = make_model("keycorridor", "plain", 0).learn(1), time.perf_counter()
        return model.learn(steps).num_timesteps / (time.perf_counter() - started)
