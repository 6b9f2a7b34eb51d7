import gymnasium as gym
import numpy as np
import pytest

from agog.envs.task import Task
from agog.errors import AgogError

atari = pytest.importorskip("agog.envs.atari", exc_type=ModuleNotFoundError)


def test_the_threaded_games_play_as_the_reference_does_once_chance_is_taken_out():
    certain = {"repeat_action_probability": 0.0, "max_num_frames_per_episode": 402}
    task = Task("ALE/SpaceInvaders-v5", certain)
    reference = task.make_vector(1, 0)
    reference.envs[0].env.noop_max = 0
    pool = atari.AtariPool(task.spec(), 1, 2, noop_max=0, **certain)
    assert pool.single_observation_space == reference.single_observation_space
    assert pool.single_action_space == reference.single_action_space
    assert pool.autoreset_mode is gym.vector.AutoresetMode.NEXT_STEP
    assert np.array_equal(pool.reset(seed=0)[0], reference.reset(seed=0)[0])
    best = ends = 0
    for action in np.random.default_rng(0).integers(6, size=(210, 1)):
        ours, theirs = pool.step(action)[:4], reference.step(action)[:4]
        assert all(map(np.array_equal, ours, theirs))
        best, ends = max(best, ours[1][0]), ends + ours[3][0]
    assert best > 1 and ends == 2


def test_only_a_game_as_registered_runs_in_threads():
    assert Task("ALE/Pong-v5").backend() == "ale"
    for task in (
        Task("ALE/Pong-v5", noise="static"),
        Task("ALE/Pong-v5", {"obs_type": "ram"}),
        Task("CartPole-v1"),
    ):
        assert task.backend() == "gymnasium"
        with pytest.raises(AgogError, match="ale serves only"):
            task.backend("ale")
