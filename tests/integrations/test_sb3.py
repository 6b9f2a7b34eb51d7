import io
import pickle
from functools import partial

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import TQC, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize
from toys import Counting, Flat, Lock, Spy, same

from agog import AgogError
from agog.sb3 import curious

RAW = {"reward": Spy, "weight": 1, "normalize": False}
ON = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "seed": 0}
OFF = {"buffer_size": 500, "learning_starts": 40, "batch_size": 16, "train_freq": 4, "seed": 0}


def counting(count=2):
    return DummyVecEnv([partial(Counting, index) for index in range(count)])


def maskable():
    env = gym.make("CartPole-v1")
    env.action_masks = lambda: np.ones(2, bool)
    return env


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters())


@pytest.mark.parametrize(
    ("algorithm", "policy", "env", "settings"),
    [
        (PPO, "MlpPolicy", "CartPole-v1", ON),
        (A2C, "MlpPolicy", "Pendulum-v1", {"seed": 0}),
        (RecurrentPPO, "MlpLstmPolicy", "CartPole-v1", ON),
        (MaskablePPO, "MlpPolicy", maskable, ON),
        (DQN, "MlpPolicy", "CartPole-v1", OFF),
        (SAC, "MlpPolicy", "Pendulum-v1", OFF),
        (TQC, "MlpPolicy", "Pendulum-v1", OFF),
        (TD3, "MlpPolicy", "Pendulum-v1", OFF),
    ],
)
def test_weight_zero_is_bit_identical_to_the_plain_algorithm(algorithm, policy, env, settings):
    def trained(kind, **options):
        return weights(kind(policy, make_vec_env(env, 2, seed=0), **settings, **options).learn(192))

    plain = trained(algorithm)
    assert torch.equal(
        plain, trained(curious(algorithm), curiosity={"weight": 0, "learn_every": 32})
    )
    assert not torch.equal(plain, trained(curious(algorithm), curiosity={"weight": 1}))


@pytest.mark.parametrize("task_reward", [True, False])
def test_the_bonus_is_discounted_with_the_reward_and_the_bootstrap_survives(task_reward):
    settings = {
        **ON,
        "n_steps": 6,
        "batch_size": 6,
        "learning_rate": 0,
        "gamma": 0.5,
        "gae_lambda": 1,
    }
    options = {**RAW, "task_reward": task_reward}
    model = curious(PPO)("MlpPolicy", counting(1), curiosity=options, **settings).learn(6)
    final = model.policy.predict_values(torch.tensor([[0.0, 1, 3]])).item()
    rewards = np.array([2, 3, 4, 3, 4, 5 + 0.5 * final]) + task_reward * np.array([1, 2, 3] * 2)
    assert np.allclose(model.rollout_buffer.rewards.ravel(), rewards)
    assert np.allclose(
        model.rollout_buffer.returns.ravel()[::3], rewards.reshape(2, 3) @ [1, 0.5, 0.25]
    )


class Changing(Spy):
    """A lifelong part that the test can change, and an episodic part that names env and step."""

    level = 0

    def score(self, steps, memory):
        return self.score_replayed(steps) + steps.next_obs.reals @ [100, 0, 10]

    def score_replayed(self, steps):
        return self.level * (1 + steps.action.categories[..., 0] + steps.obs.reals[..., 1])


def test_replayed_samples_get_a_fresh_lifelong_and_their_own_episodic_bonus(monkeypatch):
    model = curious(DQN)("MlpPolicy", counting(3), curiosity={**RAW, "reward": Changing}, **OFF)
    buffer, seen = model.learn(120).replay_buffer, []
    assert buffer.rewards.max() == 5
    model.curiosity.reward.level = 1000
    sample = buffer.sample
    monkeypatch.setattr(buffer, "sample", lambda *a, **k: seen.append(sample(*a, **k)) or seen[-1])
    model.train(gradient_steps=1, batch_size=64)
    env, episode, step = seen[0].next_observations.T
    expected = step + 100 * env + 10 * step + 1000 * (1 + seen[0].actions[:, 0] + episode)
    assert torch.equal(seen[0].rewards[:, 0], expected)


def test_the_engine_gets_actions_as_the_env_did():
    class Noting(Spy):
        def score_replayed(self, steps):
            self.replayed = steps.action.reals
            return super().score_replayed(steps)

    model = curious(SAC)("MlpPolicy", "Pendulum-v1", curiosity={"reward": Noting}, **OFF).learn(60)
    model.train(gradient_steps=1, batch_size=64)
    executed = model.curiosity.reward.steps().action.reals.ravel()
    assert np.allclose(executed, 2 * model.replay_buffer.actions[:60].ravel(), atol=1e-5)
    assert 1 < np.abs(model.curiosity.reward.replayed).max() <= 2


@pytest.mark.parametrize("options", [{"n_steps": 3}, {"replay_buffer_class": HerReplayBuffer}])
def test_what_cannot_be_done_rightly_is_refused_at_construction(options):
    with pytest.raises(AgogError, match=r"n-step|HER"):
        curious(SAC)("MlpPolicy", "Pendulum-v1", **OFF, **options)


@pytest.mark.parametrize("on_the_training_env", [False, True])
def test_evaluation_never_reaches_the_engine_and_checkpoints_carry_it(
    tmp_path, on_the_training_env
):
    envs = VecNormalize(VecFrameStack(counting(), 2))
    other = envs if on_the_training_env else VecNormalize(VecFrameStack(counting(1), 2))
    evaluation = callbacks.EvalCallback(
        other, n_eval_episodes=2, eval_freq=7, verbose=0, warn=False
    )
    saving = callbacks.CheckpointCallback(20, tmp_path, save_vecnormalize=True)
    model = curious(PPO)("MlpPolicy", envs, curiosity=RAW, **ON).learn(64, [evaluation, saving])
    steps = model.curiosity.reward.steps()
    assert model.curiosity.transitions == 64 and np.isfinite(evaluation.best_mean_reward)
    assert np.array_equal(
        steps.next_obs.reals[..., 3:], steps.obs.reals[..., 3:] + np.array([0, 0, 1])
    )
    assert curious(PPO).load(tmp_path / "rl_model_40_steps").curiosity.transitions == 32
    assert "step_wait" not in vars(envs.venv)


def test_steps_before_a_callback_stops_training_are_still_recorded():
    class Stop(callbacks.BaseCallback):
        def _on_step(self):
            return self.n_calls < 5

    for algorithm, settings in ((PPO, ON), (DQN, OFF)):
        model = curious(algorithm)("MlpPolicy", counting(), **settings).learn(100, Stop())
        assert model.curiosity.transitions == 10


def test_saving_carries_the_engine_and_plain_sb3_still_opens_the_file(tmp_path):
    options = {"learn_every": 32, "weight": lambda seen: 1 / (1 + seen), "task_reward": False}
    model, file = (
        curious(PPO)("MlpPolicy", counting(), curiosity=options, **ON).learn(96),
        io.BytesIO(),
    )
    model.save(tmp_path / "deep" / "model")
    model.save(file)
    for source in (tmp_path / "deep" / "model", file):
        assert torch.equal(weights(PPO.load(source)), weights(model))
        assert same(curious(PPO).load(source).curiosity.state(), model.curiosity.state())
    resumed = curious(PPO).load(file, counting(3)).learn(48, reset_num_timesteps=False)
    assert resumed.curiosity.current_weight == 1 / 145 and not resumed.uses_task_reward


def test_a_plain_model_can_go_on_with_curiosity(tmp_path):
    DQN("MlpPolicy", counting(), **OFF).learn(16).save(tmp_path / "plain")
    model = curious(DQN).load(tmp_path / "plain", counting(), curiosity={"reward": "first-visit"})
    assert model.learn(64).curiosity.transitions == 64


def test_options_given_to_load_are_kept(tmp_path):
    DQN("MlpPolicy", counting(), **OFF).save(tmp_path / "plain")
    load = partial(curious(DQN).load, env=counting())
    load(tmp_path / "plain", curiosity={"weight": lambda steps: 0.25}).save(tmp_path / "again")
    engine = load(tmp_path / "again").curiosity
    assert engine.current_weight == 0.25
    for name in ("plain", "again"):
        assert load(tmp_path / name, curiosity={"engine": engine}).curiosity is engine


def test_the_models_seed_is_the_engines_too():
    def draw(seed):
        model = curious(A2C)("MlpPolicy", counting(), seed=seed)
        return model.curiosity.rng.random()

    assert draw(1) == draw(1) != draw(2)


def test_the_logger_keeps_the_tasks_return_apart(tmp_path):
    model = curious(PPO)("MlpPolicy", Counting(), curiosity={**RAW, "learn_every": 8}, **ON)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(16)
    names, values = (line.split(",") for line in (tmp_path / "progress.csv").read_text().split())
    logged = dict(zip(names, map(float, values), strict=True))
    assert (
        logged["rollout/ep_rew_mean"] == 6
        and logged["curiosity/pay"] == logged["curiosity/bonus_size"] > 1
    )


def test_subprocess_envs():
    envs = SubprocVecEnv([partial(Counting, index) for index in range(2)], "fork")
    steps = curious(PPO)("MlpPolicy", envs, curiosity=RAW, **ON).learn(32).curiosity.reward.steps()
    envs.close()
    assert steps.done.any() and (steps.next_obs.reals - steps.obs.reals == [0, 0, 1]).all()


def test_curious_ppo_opens_a_lock_that_plain_ppo_does_not():
    def success(algorithm, **options):
        envs = make_vec_env(lambda: gym.wrappers.TimeLimit(Lock(12), 40), 32, seed=0)
        settings = {
            "n_steps": 32,
            "batch_size": 256,
            "learning_rate": 3e-3,
            "n_epochs": 4,
            "seed": 0,
        }
        model = algorithm("MlpPolicy", envs, ent_coef=0.01, **settings, **options).learn(30_000)
        return np.mean([episode["r"] for episode in model.ep_info_buffer])

    assert success(curious(PPO), curiosity={"learn_every": 1024}) > 0.8 and success(PPO) < 0.1


@pytest.mark.parametrize(("count", "every"), [(1, 1024), (64, 2048)])
def test_off_policy_updates_wait_for_some_rows_of_every_env(count, every):
    model = curious(DQN)("MlpPolicy", make_vec_env("CartPole-v1", count), buffer_size=64)
    assert model.curiosity.learn_every == every


def test_each_logged_figure_is_that_rollouts_own(tmp_path):
    options = {**RAW, "weight": [(0, 1), (16, 0.01), (32, 0)], "learn_every": 32}
    model = curious(PPO)("MlpPolicy", Counting(), curiosity=options, **ON)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(64)
    logged = np.genfromtxt(tmp_path / "progress.csv", delimiter=",", names=True, deletechars="")
    pay = model.curiosity.reward.steps().next_obs.reals.sum(-1).reshape(4, 16).mean(1) + 1
    assert np.allclose(logged["curiosity/bonus_size"], pay * [1, 0.01, 0, 0])
    assert np.isnan(logged["curiosity/pay"]).tolist() == [True, False, True, False]


@pytest.mark.parametrize("library", [pickle, cloudpickle])
def test_the_class_can_be_pickled(library):
    assert library.loads(library.dumps(curious(PPO))) is curious(PPO)


@pytest.mark.parametrize(("algorithm", "settings"), [(PPO, ON), (DQN, OFF)])
def test_a_pickled_model_goes_on_as_the_original_does(algorithm, settings, tmp_path):
    options = {"reward": {"icm": 1, Spy: 1}, "learn_every": 32, "history": tmp_path}
    model = curious(algorithm)("MlpPolicy", counting(), curiosity=options, **settings).learn(64)
    twin = pickle.loads(pickle.dumps(model))
    for each in (model, twin):
        each.set_random_seed(1)
        each.learn(128, reset_num_timesteps=False)
    assert type(twin) is type(model) and twin.curiosity.history is None
    assert same(twin.curiosity.reward.state(), model.curiosity.reward.state())
    assert twin.curiosity.transitions == 192 and torch.equal(weights(twin), weights(model))


def test_a_model_is_loaded_with_its_encoder(tmp_path):
    model = curious(PPO)("MlpPolicy", counting(), curiosity={"encoder": Flat}, **ON).learn(32)
    model.save(tmp_path / "model")
    for given in (None, {"encoder": "toys:Flat"}):
        loaded = curious(PPO).load(tmp_path / "model", counting(), curiosity=given)
        assert loaded.curiosity.encoder is Flat
        assert same(loaded.curiosity.state(), model.curiosity.state())
