from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from toys import Counting, random_walk

from agog import AgogError, Recorder, Transitions


def counting(mode, **options):
    makers = [partial(Counting, index) for index in range(3)]
    return SyncVectorEnv(makers, autoreset_mode=mode, **options)


def record(envs, rows, block):
    recorder, blocks = Recorder(envs), []
    recorder.reset(envs.reset(seed=0)[0])
    for _ in range(rows):
        action = np.zeros(3, int)
        row = recorder.step(action, *envs.step(action))
        done = (row.terminated | row.truncated)[0]
        if recorder.mode is AutoresetMode.DISABLED and done.any():
            recorder.reset(envs.reset(options={"reset_mask": done})[0], done)
        if len(recorder) == block:
            blocks.append(recorder.take())
    return Transitions.concatenate(blocks)


@pytest.mark.parametrize("block", [1, 3, 30])
@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_mode_gives_the_same_transitions(mode, copy, block):
    steps = record(counting(mode, copy=copy), 30, block)
    for env in range(3):
        real = steps[steps.valid[:, env], env][:20]
        episode, step = np.divmod(np.arange(20), 3 + env)
        assert real.obs.tolist() == np.stack([np.full(20, env), episode, step], 1).tolist()
        assert np.array_equal(real.next_obs, real.obs + np.array([0, 0, 1]))
        assert np.array_equal(real.reward, step + 1)
        assert np.array_equal(real.terminated, (step == 2 + env) & (episode % 2 == 0))
        assert np.array_equal(real.truncated, (step == 2 + env) & (episode % 2 == 1))


def test_a_manual_reset_starts_only_the_masked_episodes():
    envs, action, mask = counting(AutoresetMode.NEXT_STEP), np.zeros(3, int), np.arange(3) == 1
    recorder = Recorder("next_step")
    recorder.reset(envs.reset()[0])
    recorder.step(action, *envs.step(action))
    recorder.reset(envs.reset(options={"reset_mask": mask})[0], mask)
    row = recorder.step(action, *envs.step(action))
    assert row.first[0].tolist() == [False, True, False]
    assert row.obs[0].tolist() == [[0, 0, 1], [1, 1, 0], [2, 0, 1]]
    assert recorder.take().next_obs[0, 1].tolist() == [1, 0, 1]


def test_same_step_without_a_final_observation_is_refused():
    recorder = Recorder("same_step")
    recorder.reset(np.zeros((2, 1)))
    with pytest.raises(AgogError, match=r"env 1 .*final_obs"):
        recorder.step([0, 0], np.ones((2, 1)), [0, 0], [False, True], [False, False], {})
    assert len(recorder) == 0


def test_a_missed_manual_reset_is_refused():
    recorder = Recorder("disabled")
    recorder.reset(np.zeros((1, 1)))
    recorder.step([0], np.ones((1, 1)), [0], [True], [False])
    with pytest.raises(AgogError, match="after its episode ended"):
        recorder.step([0], np.ones((1, 1)), [0], [False], [False])


def test_an_undeclared_mode_is_refused():
    envs = gym.vector.VectorEnv()
    envs.metadata = {}
    with pytest.raises(AgogError, match="autoreset mode"):
        Recorder(envs)


def test_minigrids_mission_text_is_left_out():
    envs = gym.make_vec("minigrid:MiniGrid-Empty-5x5-v0", 2)
    (steps,) = random_walk(envs, 4)
    assert steps.obs["mission"] is None
    assert steps.next_obs["image"].shape == (4, 2, 7, 7, 3)


class Nested(gym.Env):
    """Walks round a ring for three steps. With `reuse`, one part is a view of its own state."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        deep=spaces.Tuple([spaces.Discrete(9), spaces.Dict(at=spaces.Box(0, 9, (1,)))]),
        still=spaces.Box(0, 1, (2,)),
    )

    def __init__(self, reuse, ring=9):
        self.reuse, self.ring, self.state, self.still = reuse, ring, *np.zeros((2, 2), "f")

    def reset(self, *, seed=None, options=None):
        self.state[:] = 0
        return self.see(), {}

    def step(self, action):
        self.state[:] = (self.state[0] + 1) % self.ring, self.state[1] + 1
        return self.see(), 0.0, bool(self.state[1] == 3), False, {}

    def see(self):
        at = self.state[:1] if self.reuse else self.state[:1].copy()
        return {"deep": (int(self.state[1]), {"at": at}), "still": self.still}


def places(kind, by_name, **world):
    envs = kind([partial(Nested, **world)] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
    recorder = Recorder("same_step" if by_name else envs, envs.reset()[0])
    for _ in range(9):
        recorder.step([0, 0], *envs.step([0, 0]))
    envs.close()
    return recorder.take().next_obs["deep"][1]["at"][:, 1, 0].tolist()


@pytest.mark.parametrize("kind", [SyncVectorEnv, partial(AsyncVectorEnv, context="fork")])
def test_a_reused_part_of_a_nested_observation_survives_the_reset(kind):
    assert places(kind, by_name=False, reuse=True) == [1, 2, 3] * 3


def test_a_final_observation_that_is_lost_is_refused_but_not_one_that_equals_the_resets():
    with pytest.raises(AgogError, match="env 0 reuses its observation array"):
        places(SyncVectorEnv, by_name=True, reuse=True)
    assert places(SyncVectorEnv, by_name=True, reuse=False, ring=3) == [1, 2, 0] * 3
    assert places(SyncVectorEnv, by_name=False, reuse=True, ring=3) == [1, 2, 0] * 3


def test_actions_may_be_a_tuple_with_a_number_for_each_env():
    row = Recorder("next_step", np.zeros(2)).step((1, 0), np.ones(2), *np.zeros((3, 2)))
    assert row.action.tolist() == [[1, 0]]
