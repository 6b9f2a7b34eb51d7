"""One run of a sweep: checked before any starts, then carried out by a worker."""

import json
import re
import time
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agog.bench import rivals
from agog.bench.suites import Contender, Trial
from agog.checkpoint.disk import rename
from agog.checkpoint.run_folder import RunFolder
from agog.envs.task import Task
from agog.settings import configure
from agog.training.config import Limits, RunConfig
from agog.training.evaluation import evaluate
from agog.training.run import train

CURVE_POINTS = 100
WARM_UP_STEPS = 10_000
CONFIG_FIELDS = ("agent", "backend", "device", "history", "threads")

Result = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """A contender on a task, with one seed.

    Attributes:
        minutes: A limit of time, beside the trial's limit of steps.
        episodes: How many to play on the reference afterwards, unless the run is unsolved.
        homes: Where the outside rivals are, in a sweep that is timed against them.
    """

    trial: Trial
    contender: Contender
    seed: int
    minutes: float | None = None
    episodes: int = 100
    homes: rivals.Homes | None = None

    @property
    def name(self) -> str:
        return f"{self.trial.name} {self.contender.name} seed {self.seed}"

    @property
    def key(self) -> str:
        """Names the run's files. A run that stops at success is the same under any limit."""
        trial = replace(self.trial, steps=0) if self.trial.has_goal else self.trial
        asked = asdict(trial)
        if trial.until_return is None:
            del asked["until_return"]  # results of version 1 keep their names
        text = json.dumps([asked, asdict(self.contender), self.seed], sort_keys=True)
        stem = re.sub(r"[^\w+.-]+", "-", f"{trial.name}--{self.contender.reward}--{self.seed}")
        return f"{stem[-150:]}--{sha256(text.encode()).hexdigest()[:10]}"

    @property
    def outside(self) -> bool:
        return self.contender.reward in rivals.NAMES

    def config(self) -> RunConfig:
        trial, settings = self.trial, dict(self.contender.settings)
        chosen = {name: settings.pop(name) for name in CONFIG_FIELDS if name in settings}
        return RunConfig(
            Task(trial.env, noise=trial.noise),
            trial.limits(self.minutes),
            self.contender.reward,
            seed=self.seed,
            success=trial.success,
            overrides=settings,
            **chosen,
        )

    def check(self) -> None:
        """Raise at a wrong name or setting, before hours are spent on the other runs."""
        config = self.config()
        config.success_rule()
        with closing(config.task.make()):
            config.task.backend(config.backend)
        if self.outside:
            rivals.check(self.contender, self.homes)
            return
        of_agent, of_engine = config.split_overrides()
        kinds = config.part("agent").Settings, config.part("reward").Settings
        configure(kinds[0], of_agent)
        configure(
            kinds[1], {k: v for k, v in of_engine.items() if f"reward.{k}" in config.overrides}
        )


def carry_out(job: Job, runs: Path | None = None) -> Result:
    """Run a job from its start. agog's run folder is kept under `runs`, if that is given."""
    with TemporaryDirectory(prefix=".partial-", dir=runs) as scratch:
        if job.outside:
            result = rivals.run(job.trial, job.contender, job.seed, job.minutes, job.homes, scratch)
        else:
            result = _train(job, Path(scratch))
            if runs is not None:
                if (runs / job.key).exists():  # it stopped at a lower limit
                    rename(runs / job.key, Path(scratch, "earlier"))
                rename(Path(scratch, "run"), runs / job.key)
    curve = result.pop("curve")
    return {
        "task": job.trial.name,
        "reward": job.contender.name,
        "seed": job.seed,
        "step_limit": job.trial.steps,
        "minute_limit": job.minutes,
        **result,
        "curve": curve[:: -(1 + len(curve) // CURVE_POINTS)][::-1],
    }


def _train(job: Job, scratch: Path) -> Result:
    config, folder = job.config(), scratch / "run"
    if job.homes is not None:
        # Loading compiled loops is start-up, as the rivals' imports are.
        train(replace(config, limits=Limits(WARM_UP_STEPS)), scratch / "warm-up")
    started = time.process_time()
    summary = train(config, folder)
    cpu_seconds = time.process_time() - started
    if summary["interrupted"]:
        raise InterruptedError("a signal stopped the run")
    judged = job.episodes and (summary["solved"] or not job.trial.has_goal)
    reference = evaluate(folder, episodes=job.episodes) if judged else {}
    rows = [row for row in RunFolder(folder).read_metrics() if row["return"] is not None]
    return {
        **{key: summary[key] for key in ("backend", "solved", "steps", "success", "return")},
        "seconds": summary["training_seconds"],
        **{key: summary[key] for key in ("eval_steps", "eval_seconds")},
        "cpu_seconds": cpu_seconds,
        "reference_success": reference.get("success"),
        "reference_return": reference.get("return"),
        "curve": [[row["steps"], row["success"], row["return"]] for row in rows],
    }
