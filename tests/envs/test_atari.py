import gymnasium as gym
import numpy as np
import pytest

from agog import Recorder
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


@pytest.mark.parametrize(
    ("name", "options", "frames"),
    [
        ("ALE/Backgammon-v5", {}, [4]),
        ("ALE/Pong-v5", {"frameskip": 4}, [4]),
        ("ALE/Pong-v5", {"frameskip": 2}, [2]),
        ("ALE/Pong-v5", {"frameskip": 1}, [4]),
        ("ALE/Pong-v5", {"continuous": True}, [4]),
        ("PongNoFrameskip-v4", {}, [4]),
        ("ale_py:PongNoFrameskip-v4", {}, [4]),
        ("Pong-v4", {}, [2, 3, 4]),
    ],
)
def test_a_game_is_preprocessed_and_its_limit_counts_actions(name, options, frames):
    env = Task(name, {**options, "max_episode_steps": 20}).make()
    obs, info = env.reset(seed=0)
    env.action_space.seed(0)
    steps = [env.step(env.action_space.sample()) for _ in range(20)]
    assert obs.shape == (4, 84, 84) and [step[3] for step in steps] == [False] * 19 + [True]
    clock = [told["episode_frame_number"] for told in (info, *(step[4] for step in steps))]
    assert np.unique(np.diff(clock)).tolist() == frames


def test_an_id_without_frameskip_is_known_afresh_and_held_for_four_frames(spawn):
    process = spawn("train", "PongNoFrameskip-v4", "--steps", 8, "--set", "num_envs=1")
    assert process.communicate() and process.returncode == 0
    task = Task("PongNoFrameskip-v4")
    envs = task.make_vector(1, 0, task.backend())
    before = envs.reset(seed=0)[1]["frame_number"][0]
    assert task.backend() == "ale" and Task("Pong-v4").backend() == "gymnasium"
    assert envs.step(np.zeros(1, int))[4]["frame_number"] == [before + 4]


@pytest.mark.parametrize(("option", "fillers"), [("life_loss_info", 1), ("episodic_life", 5)])
def test_the_step_after_a_lost_life_is_a_filler_only_if_the_game_starts_again(option, fillers):
    envs = atari.AtariVectorEnv("breakout", 1, num_threads=1, **{option: True})
    recorder, fire, ends = Recorder(envs, envs.reset(seed=0)[0]), np.ones(1, int), 0
    while ends < 6:
        ends += recorder.step(fire, *envs.step(fire)).terminated.sum()
    assert np.count_nonzero(~recorder.take().valid) == fillers
