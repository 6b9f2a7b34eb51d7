from functools import partial

import envpool
import gymnasium as gym
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from toys import Counting, Spy

from agog import AgogError, Curiosity, CuriosityReward

RAW = {"reward": Spy, "weight": 1, "normalize": False}
ZEROS = np.zeros(2, int)


def counting(mode=AutoresetMode.NEXT_STEP, kind=SyncVectorEnv, **options):
    return kind([partial(Counting, index) for index in range(2)], autoreset_mode=mode, **options)


@pytest.mark.parametrize(("task_reward", "expected"), [(True, [3, 4]), (False, [2, 3])])
def test_the_bonus_is_added_and_the_tasks_reward_kept_in_info(task_reward, expected):
    envs = CuriosityReward(counting(), task_reward=task_reward, **RAW)
    envs.reset()
    _, reward, _, _, info = envs.step(ZEROS)
    assert reward.tolist() == expected
    assert (info["task_reward"].tolist(), info["bonus"].tolist()) == ([1, 1], [2, 3])


def test_a_filler_step_pays_nothing():
    envs = CuriosityReward(counting(), **RAW)
    envs.reset()
    assert [envs.step(ZEROS)[1][0] for _ in range(5)] == [3, 5, 7, 0, 4]


def test_a_masked_reset_restarts_only_its_envs_and_keeps_the_callers_dict():
    envs, options = CuriosityReward(counting(), **RAW), {"reset_mask": np.array([True, False])}
    envs.reset()
    envs.step(ZEROS)
    envs.reset(options=options)
    assert "reset_mask" in options and envs.curiosity.features().any(1).tolist() == [False, True]
    envs.step(ZEROS)
    assert envs.curiosity.reward.steps().first[1].tolist() == [True, False]


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_features_follow_the_observation_even_a_final_one(mode):
    envs = CuriosityReward(counting(mode), features=True)
    obs, _ = envs.reset()
    assert obs in envs.observation_space and not obs[:, 3:].any()
    for _ in range(3):
        obs, *_, info = envs.step(ZEROS)
    final = info["final_obs"][0] if "final_obs" in info else obs[0]
    assert final in envs.single_observation_space and final[:4].tolist() == [0, 0, 3, 1]
    assert obs[0, 3:].any() == (mode is AutoresetMode.NEXT_STEP)


def test_a_single_minigrid_env_gets_features_under_a_key():
    env = CuriosityReward(gym.make("minigrid:MiniGrid-Empty-5x5-v0"), features=True)
    assert isinstance(env, CuriosityReward) and isinstance(env, gym.Wrapper)
    env.reset(seed=0)
    obs, reward, *_ = env.step(2)
    assert obs in env.observation_space and obs["curiosity"][0] == 1 and reward > 0


def test_an_evaluation_env_can_share_a_frozen_engine(tmp_path):
    CuriosityReward(counting()).curiosity.save(tmp_path / "c.agog")
    with pytest.raises(AgogError, match="num_envs=1"):
        CuriosityReward(Counting(), engine=Curiosity.load(tmp_path / "c.agog"))
    env = CuriosityReward(
        Counting(), engine=Curiosity.load(tmp_path / "c.agog", num_envs=1, frozen=True)
    )
    env.reset()
    assert env.step(0)[4]["bonus"] > 0 and env.curiosity.transitions == 0


def test_envpool_fillers_and_masked_resets():
    pool = envpool.make_gymnasium("CartPole-v1", num_envs=2, num_threads=1)
    envs, elapsed = CuriosityReward(pool, **RAW), []
    envs.reset()
    for _ in range(30):
        elapsed.append(envs.step(ZEROS)[4]["elapsed_step"].copy())
    steps = envs.curiosity.reward.steps()
    assert not steps.valid.all() and np.array_equal(steps.valid, np.array(elapsed) > 0)
    obs, _ = envs.reset(options={"reset_mask": np.array([False, True])})
    envs.step(ZEROS)
    assert np.array_equal(envs.curiosity.reward.blocks[-1].obs.reals[0, 1:], obs)


def test_envpool_that_steps_varying_envs_is_refused():
    with pytest.raises(AgogError, match="batch_size"):
        CuriosityReward(envpool.make_gymnasium("CartPole-v1", num_envs=4, batch_size=2))


def test_two_ale_envs_each_keep_their_own_mode():
    options = {"num_envs": 2, "num_threads": 1, "max_num_frames_per_episode": 60, "noop_max": 1}
    same_step = AtariVectorEnv("pong", autoreset_mode=AutoresetMode.SAME_STEP, **options)
    next_step = AtariVectorEnv("pong", autoreset_mode=AutoresetMode.NEXT_STEP, **options)
    for inner in (same_step, next_step):
        envs = CuriosityReward(inner, **RAW)
        envs.reset(seed=0)
        infos = [envs.step(ZEROS)[4] for _ in range(20)]
        steps = envs.curiosity.reward.steps()
        end = np.argmax(steps.done[:, 0])
        assert steps.done.any() and steps.valid.all() == (inner is same_step)
        if inner is same_step:
            assert np.array_equal(steps.next_obs.images[0][end, 0], infos[end]["final_obs"][0])
        envs.close()


def test_a_reset_that_async_envs_would_repeat_is_refused():
    envs = CuriosityReward(counting(kind=AsyncVectorEnv, shared_memory=False))
    envs.reset()
    for _ in range(3):
        envs.step(ZEROS)
    with pytest.raises(AgogError, match="SAME_STEP"):
        envs.reset()
    envs.close()


PAIR = spaces.Tuple([spaces.Discrete(3)] * 2)


@pytest.mark.parametrize(
    ("space", "vector", "action", "expected"),
    [
        (spaces.Discrete(3), True, (1, 2), [[1], [2]]),
        (spaces.Discrete(3), True, [1, 2], [[1], [2]]),
        (spaces.MultiDiscrete([3, 3]), True, ((0, 1), (2, 0)), [[0, 1], [2, 0]]),
        (spaces.Dict(a=spaces.Discrete(3)), True, {"a": (1, 2)}, [[1], [2]]),
        (PAIR, True, [(0, 1), [2, 0]], [[0, 2], [1, 0]]),
        (spaces.MultiDiscrete([3, 3]), False, (1, 2), [[1, 2]]),
        (PAIR, False, (1, 2), [[1, 2]]),
        (PAIR, False, [1, 2], [[1, 2]]),
    ],
)
def test_actions_may_be_any_sequence_that_the_env_takes(space, vector, action, expected):
    make = type("Acting", (Counting,), {"action_space": space})
    env = CuriosityReward(SyncVectorEnv([make] * 2) if vector else make(), **RAW)
    env.reset()
    env.step(action)
    assert env.curiosity.reward.steps().action.categories[0].tolist() == expected


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_info_as_a_list_is_the_same_beneath_the_wrapper_as_above_it(mode):
    beneath = CuriosityReward(DictInfoToList(counting(mode)), features=True)
    above = DictInfoToList(CuriosityReward(counting(mode), features=True))
    np.testing.assert_equal(beneath.reset(), above.reset())
    for _ in range(8):
        np.testing.assert_equal(beneath.step(ZEROS), above.step(ZEROS))
