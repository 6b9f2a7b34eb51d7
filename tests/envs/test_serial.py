from contextlib import closing

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import SyncVectorEnv

from agog.envs.task import Task

BACK_ENDS = [
    ("CartPole-v1", "gymnasium"),
    ("MiniGrid-Empty-5x5-v0", "envpool"),
    ("ALE/Breakout-v5", "ale"),
]


@pytest.mark.parametrize("name", ["CartPole-v1", "Blackjack-v1", "MiniGrid-LavaGapS5-v0"])
def test_it_plays_as_gymnasiums_vector_env_does(name):
    task = Task(name)
    ours, theirs = task.make_vector(3, 0), SyncVectorEnv([task.make] * 3)
    assert data_equivalence(ours.reset(seed=5)[0], theirs.reset(seed=5)[0], exact=True)
    theirs.action_space.seed(0)
    ends = 0
    for actions in (theirs.action_space.sample() for _ in range(120)):
        step = ours.step(actions)[:4]
        assert data_equivalence(step, theirs.step(actions)[:4], exact=True)
        ends += step[2].sum()
    assert ends


@pytest.mark.parametrize(("name", "backend"), BACK_ENDS)
def test_a_reset_clears_a_pending_autoreset(name, backend):
    pytest.importorskip({"ale": "ale_py"}.get(backend, backend))
    with closing(Task(name).make_vector(lambda *_: 2, 0, backend)) as envs:
        assert envs.num_envs == 2
        envs.reset(seed=0)

        def steps_to_an_end():
            for count in range(1, 999):
                *_, terminated, truncated, info = envs.step(np.ones(2, int))
                if count == 1:
                    yield info
                if (terminated | truncated).any():
                    yield count
                    return

        _, length = steps_to_an_end()
        envs.reset()
        if backend == "gymnasium":
            assert envs.step(np.ones(2, int))[1].all()  # a filler would pay nothing
        elif backend == "envpool":
            assert [*steps_to_an_end()][1] == length == 100
        else:
            first = envs.step(np.ones(2, int))[4]
            assert first["lives"] == [5, 5] and max(first["episode_frame_number"]) < 40
