"""Writes a run's checkpoints, in step with its history."""

from typing import Any

import numpy as np

from agog.agents.collector import Diverged
from agog.checkpoint.run_folder import RunFolder
from agog.history.segments import BEGINNING
from agog.training.building import Run
from agog.training.process_group import ProcessGroup


class Saver:
    """Gives the engine its history, and sees that its thread ends before that is closed."""

    def __init__(self, run: Run, folder: RunFolder) -> None:
        self.run, self.folder = run, folder
        engine, rank, path = run.collector.curiosity, run.group.rank, folder.history_path
        engine.history_mark = run.marks[rank]
        if rank:
            folder.path.mkdir(parents=True, exist_ok=True)  # it may be on another machine
            path = path.with_name(f"{path.name}-{rank}")
        if run.config.history:
            # Steps that no checkpoint covers are superseded, even if there is no checkpoint.
            engine.history_mark = engine.history_mark or BEGINNING
            run.stack.callback(engine.keep_history(path, resume=True).close)
        if run.collector.background is not None:
            run.stack.callback(run.collector.background.shutdown)

    def save(self, group: ProcessGroup | None = None) -> None:
        """Every process must call this. After a fault the leader does, with a `group` of one."""
        run, group = self.run, group or self.run.group
        engine = run.collector.curiosity
        mark = engine.history.mark() if engine.history else engine.history_mark
        run.marks[: group.size] = [message["mark"] for message in group.gather({"mark": mark})]
        if not group.leads:
            return
        state = {name: part.state() for name, part in run.parts.items()}
        state |= {"steps": run.collector.steps, "seconds": run.seconds}
        state |= {"other_marks": run.marks[1:], "curiosity": engine.state()}
        state["masked"] = run.collector.masks.seen
        for learner, learned in ("agent", state["agent"]), ("reward", state["curiosity"]["reward"]):
            if _holds_nan(learned):
                raise Diverged(f"the {learner}'s weights are no longer finite")
        self.folder.save(state)
        self.folder.write_discoveries(engine.discoveries.found)


def _holds_nan(state: Any) -> bool:
    if isinstance(state, dict | list):
        return any(map(_holds_nan, state.values() if isinstance(state, dict) else state))
    return isinstance(state, np.ndarray) and state.dtype.kind == "f" and bool(np.isnan(state).any())
