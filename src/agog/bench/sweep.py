"""Runs what a sweep still lacks: agog's runs first, then the outside rivals' against their time."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from agog.bench import rivals, workers
from agog.bench.folder import BenchFolder
from agog.bench.jobs import Job, Result
from agog.bench.suites import Suite
from agog.bench.summary import median_to_solve
from agog.errors import AgogError

PATIENCE = 10  # a rival is stopped at this many times agog's median time


@dataclass
class Sweep:
    """A suite, and where to run it.

    Attributes:
        ray: The address of a Ray cluster, to use in place of local processes.
        watch: Called with each job that ends, and its result or its error.
        failed: What went wrong, for each job that has no result.
    """

    suite: Suite
    folder: BenchFolder
    minutes: float | None = None
    episodes: int = 100
    homes: rivals.Homes = field(default_factory=rivals.Homes)
    processes: int = 1
    ray: str | None = None
    watch: Callable[[Job, Result | str], Any] = lambda job, outcome: None
    failed: dict[str, str] = field(default_factory=dict)

    @property
    def timed(self) -> bool:
        return any(contender.reward in rivals.NAMES for contender in self.suite.contenders)

    def jobs(self) -> list[Job]:
        """Seed by seed, so that a sweep that is cut short has something for every cell."""
        homes, jobs = self.homes if self.timed else None, {}
        for seed in self.suite.seeds:
            for trial in self.suite.trials:
                for contender in self.suite.contenders:
                    job = Job(trial, contender, seed, self.minutes, self.episodes, homes)
                    if not job.outside or rivals.can_run(contender, trial):
                        jobs[job.key] = job
        return list(jobs.values())

    def run(self) -> None:
        jobs = self.jobs()
        if self.ray is not None and self.timed:
            raise AgogError("the outside rivals are timed on this machine: leave out --ray")
        for job in jobs:
            if job.seed == min(self.suite.seeds):
                job.check()
        with self.folder.claimed(), ExitStack() as stack:
            if self.ray is None:
                place = workers.local(self.processes, self.folder.runs, pinned=self.timed)
            else:
                place = workers.cluster(self.ray)
            submit = stack.enter_context(place)
            self._finish(submit, [job for job in jobs if not job.outside])
            # If most seeds are unsolved, so is the median, whatever the other seeds would do.
            most = self.suite.seeds[: len(self.suite.seeds) // 2 + 1]
            outside = [self._against_the_clock(job) for job in jobs if job.outside]
            self._finish(submit, [job for job in outside if job.seed in most])
            hopeful = [job for job in outside if any(r["solved"] for r in self._cell(job))]
            self._finish(submit, hopeful)

    def results(self) -> list[tuple[Job, Result]]:
        """The jobs that are finished, each with its result."""
        jobs = [self._against_the_clock(job) if job.outside else job for job in self.jobs()]
        return [(job, result) for job in jobs if (result := self.folder.read(job)) is not None]

    def _finish(self, submit: workers.Submit, jobs: Sequence[Job]) -> None:
        lacking = [j for j in jobs if self.folder.read(j) is None and j.name not in self.failed]
        for job, future in workers.finished(submit, lacking):
            if (error := future.exception()) is not None:
                self.failed[job.name] = f"{type(error).__name__}: {error}"
                self.watch(job, self.failed[job.name])
            else:
                self.folder.write(job, future.result())
                self.watch(job, future.result())

    def _cell(self, job: Job) -> list[Result]:
        """The results so far of this job's contender on its task."""
        results = (self.folder.read(replace(job, seed=seed)) for seed in self.suite.seeds)
        return [result for result in results if result is not None]

    def _against_the_clock(self, job: Job) -> Job:
        ours = [c for c in self.suite.contenders if c.reward not in rivals.NAMES]
        results = self._cell(replace(job, contender=ours[0])) if ours else []
        seconds = median_to_solve(results, "seconds") if results else math.inf
        minutes = min(PATIENCE * seconds / 60, self.minutes or math.inf)
        return replace(job, minutes=minutes if math.isfinite(minutes) else None)
