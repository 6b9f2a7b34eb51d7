from copy import deepcopy

import numpy as np
import pytest

from agog.envs.job_shop import FT06, JobShop


def test_a_schedule_is_feasible_and_its_return_is_minus_its_makespan():
    env, rng = JobShop(), np.random.default_rng(0)
    for _ in range(20):
        env.reset()
        total, over, slots = 0.0, False, []
        while not over:
            job = rng.choice(np.flatnonzero(env.action_masks()))
            start, duration, machine = env.waiting[job]
            slots.append((job, machine, start, start + duration))
            obs, reward, over, _, info = env.step(job)
            total += reward
            assert obs in env.observation_space
        for job, operations in enumerate(FT06):
            assert tuple((m, end - start) for j, m, start, end in slots if j == job) == operations
        for column in (0, 1):  # no job, and no machine, does two things at once
            for each in range(6):
                times = [time for slot in slots if slot[column] == each for time in slot[2:]]
                assert times == sorted(times)
        assert -total == info["makespan"] == max(slot[3] for slot in slots)


def test_the_masks_leave_the_optimum_and_nothing_better():
    def reaches(env, makespan):
        late = any(start + env.job_work[job] > makespan for job, (start, *_) in env.waiting.items())
        free = env.machine_free
        if late or any(free[at] + work > makespan for at, work in env.machine_work.items()):
            return False
        for job in np.flatnonzero(env.action_masks()):
            if (after := deepcopy(env, {id(x): x for x in fixed})).step(job)[2]:
                return True
            if reaches(after, makespan):
                return True
        return False

    (env := JobShop()).reset()
    fixed = env.jobs, env.action_space, env.observation_space
    assert reaches(env, 55) and not reaches(env, 54)
    with pytest.raises(ValueError, match="cannot be dispatched"):
        env.step(np.argmin(env.action_masks()))
