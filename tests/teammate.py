"""Run under torchrun by test_team.py: each process writes down what it ended with."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from agog import AgogError, checkpoint
from agog.checkpoint.run_folder import RunFolder
from agog.envs.task import Task
from agog.training.building import Run
from agog.training.config import Limits, RunConfig
from agog.training.loop import Loop
from agog.training.process_group import launched
from agog.training.run import train

out = Path(sys.argv[1])
plan = RunConfig(
    Task("MountainCar-v0", noise="static"), Limits(12_000), overrides={"learn_every": 512}
)
own = {"rnd": {"overrides": plan.overrides | {"noise_filter": True}, "encoder": "toys:Flat"}}
with launched() as group:
    for reward in ("wonder", "rnd"):
        with ExitStack() as stack:
            run = Run(replace(plan, reward=reward, **own.get(reward, {})), stack, group)
            (out / reward).mkdir(exist_ok=True)
            Loop(run, RunFolder(out / reward)).drive()
        engine = run.collector.curiosity.state()
        state = {name: engine[name] for name in ("reward", "scale", "hasher", "noise_filter")}
        if counts := state["reward"].pop("counts", None):
            state["counts"] = np.sort(counts["values"][:, 0])
        state |= {
            "agent": run.agent.state(),
            "steps": run.collector.steps,
            "board": run.stats.state(),
        }
        checkpoint.save(out / f"{reward}-{group.rank}", "test", 1, state)
    for name, bad, folder in (
        ("refused", replace(plan, agent="planner"), out / "new"),
        ("mistake", plan, out),
    ):
        try:
            train(bad, folder, group=group)
        except AgogError as error:
            (out / f"{name}-{group.rank}").write_text(str(error))
