"""Job-shop scheduling, as a choice of which job to dispatch next."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

# Fisher and Thompson's 6×6 instance: each job's (machine, duration) in turn. The optimum is 55.
FT06 = (
    ((2, 1), (0, 3), (1, 6), (3, 7), (5, 3), (4, 6)),
    ((1, 8), (2, 5), (4, 10), (5, 10), (0, 10), (3, 4)),
    ((2, 5), (3, 4), (5, 8), (0, 9), (1, 1), (4, 7)),
    ((1, 5), (0, 5), (2, 5), (3, 3), (4, 8), (5, 9)),
    ((2, 9), (1, 3), (4, 5), (5, 4), (0, 3), (3, 1)),
    ((1, 3), (3, 3), (5, 9), (0, 10), (4, 4), (2, 1)),
)


class JobShop(gym.Env):
    """Each action starts one job's next operation as early as it can. The return is −makespan.

    The mask is Giffler and Thompson's: take the operation that could end first, and allow the jobs
    that could start on its machine before then. Some schedule made so is optimal.

    The observation has a row for each job: the share of its operations that are done, its next
    one's duration and start after the earliest, and the work left to the job and to that machine.
    """

    def __init__(self, jobs: Sequence[Sequence[Sequence[int]]] = FT06) -> None:
        self.jobs = jobs
        self.action_space = gym.spaces.Discrete(len(jobs))
        self.observation_space = gym.spaces.Box(0, np.inf, (len(jobs), 5), np.float32)
        self._longest = max(duration for job in jobs for _, duration in job)
        self._most = max(sum(duration for _, duration in job) for job in jobs)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.done, self.job_free = [0] * len(self.jobs), [0] * len(self.jobs)
        self.job_work = [sum(duration for _, duration in job) for job in self.jobs]
        self.machine_work: dict[int, int] = {}
        for machine, duration in (operation for job in self.jobs for operation in job):
            self.machine_work[machine] = self.machine_work.get(machine, 0) + duration
        self.machine_free = dict.fromkeys(self.machine_work, 0)
        return self._look(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if not self._allowed[job := int(action)]:
            raise ValueError(f"job {job} cannot be dispatched now")
        before, (start, duration, machine) = max(self.job_free), self.waiting[job]
        self.job_free[job] = self.machine_free[machine] = start + duration
        self.job_work[job] -= duration
        self.machine_work[machine] -= duration
        self.done[job] += 1
        obs, makespan = self._look(), max(self.job_free)
        over = not self.waiting
        return obs, float(before - makespan), over, False, {"makespan": makespan} if over else {}

    def action_masks(self) -> np.ndarray:
        return self._allowed.copy()

    def _look(self) -> np.ndarray:
        self.waiting: dict[int, tuple[int, int, int]] = {}  # by job: start, duration, machine
        for job, (operations, done) in enumerate(zip(self.jobs, self.done, strict=True)):
            if done < len(operations):
                machine, duration = operations[done]
                start = max(self.job_free[job], self.machine_free[machine])
                self.waiting[job] = start, duration, machine
        self._allowed = np.zeros(len(self.jobs), bool)
        rows = [(1.0, 0.0, 0.0, 0.0, 0.0)] * len(self.jobs)
        if self.waiting:
            now = min(self.waiting.values())[0]
            end, contested = min((s + d, machine) for s, d, machine in self.waiting.values())
            for job, (start, duration, machine) in self.waiting.items():
                self._allowed[job] = machine == contested and start < end
                rows[job] = (
                    self.done[job] / len(self.jobs[job]),
                    duration / self._longest,
                    (start - now) / self._longest,
                    self.job_work[job] / self._most,
                    self.machine_work[machine] / self._most,
                )
        return np.array(rows, np.float32)


gym.register("agog/JobShop-v0", f"{__name__}:JobShop")
