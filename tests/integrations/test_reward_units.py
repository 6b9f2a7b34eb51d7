"""From a task's first reward, every adapter's bonus is in that task's own unit."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torchrl.envs import GymWrapper, TransformedEnv

from agog import Curiosity, CuriosityReward, Reward, Transitions
from agog.sb3 import curious
from agog.torchrl import CuriosityTransform

STEPS, FIRST = 96, 37  # the first reward comes in the middle of a rollout and of an update
UNITS = [2.0**power for power in (-20, -7, 3, 20)]


class Late(gym.Env):
    """Plays a fixed script, whatever the actions: nothing, and then prizes or costs."""

    observation_space = spaces.Box(0, 9, (1,))

    def __init__(self, unit, sign, actions=None):
        self.action_space, self.time = actions or spaces.Discrete(2), 0
        self.rewards = np.random.default_rng(0).choice([0, 1, 1, 3], 999) * sign * unit
        self.rewards[:FIRST], self.rewards[FIRST] = 0, sign * unit

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, "f"), {}

    def step(self, action):
        self.time += 1
        obs = np.array([self.time % 7], "f")
        return obs, float(self.rewards[self.time - 1]), False, False, {}


class BothParts(Reward):
    def score(self, steps, memory):
        return self.score_replayed(steps) + steps.age % 5

    def score_replayed(self, steps):
        return steps.next_obs.reals[..., 0].astype(float)


OPTIONS = {"reward": BothParts, "learn_every": 32}


def wrapper(unit, sign):
    envs = CuriosityReward(SyncVectorEnv([partial(Late, unit, sign)]), **OPTIONS)
    envs.reset()
    return np.array([envs.step([0])[4]["bonus"][0] for _ in range(STEPS)])


def torchrl(unit, sign):
    env = TransformedEnv(GymWrapper(Late(unit, sign)), CuriosityTransform(**OPTIONS))
    return env.rollout(STEPS)["next", "bonus"].numpy().ravel()


def sb3_envs(unit, sign, normalised, actions=None):
    envs = DummyVecEnv([partial(Late, unit, sign, actions)])
    if normalised:  # VecNormalize's own constants have a unit too
        envs = VecNormalize(envs, norm_obs=False, epsilon=1e-8 * unit**2)
        envs.ret_rms.var *= unit**2
    return envs


def on_policy(unit, sign, normalised=False):
    envs = sb3_envs(unit, sign, normalised)
    engine = Curiosity(envs.observation_space, envs.action_space, **OPTIONS)
    options = {"task_reward": False, "engine": engine}  # the buffer then holds the bonus alone
    model = curious(PPO)(
        "MlpPolicy", envs, curiosity=options, n_steps=16, batch_size=16, n_epochs=1
    )
    rollouts = [
        model.learn(16, reset_num_timesteps=False).rollout_buffer.rewards.ravel().copy()
        for _ in range(STEPS // 16)
    ]
    return np.concatenate(rollouts)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("adapter", [wrapper, torchrl, on_policy])
def test_the_bonus_scales_with_the_reward_from_the_first_one(adapter, sign):
    usual = adapter(1.0, sign)
    assert usual[:FIRST].any() and usual[FIRST:].all()
    for unit in UNITS:
        assert np.array_equal(
            adapter(unit, sign), usual * np.repeat([1, unit], [FIRST, STEPS - FIRST])
        )


@pytest.mark.parametrize("sign", [1, -1])
def test_under_vecnormalize_the_learner_gets_the_same_bonus_in_any_unit(sign):
    usual = on_policy(1.0, sign, normalised=True)
    alone = sb3_envs(1.0, sign, normalised=True)
    alone.reset()
    for _ in range(STEPS):
        alone.step([0])
    assert np.allclose(usual[-16:], alone.normalize_reward(on_policy(1.0, sign)[-16:]))
    for unit in UNITS:
        assert np.array_equal(on_policy(unit, sign, normalised=True), usual)


def replayed(algorithm, unit, sign, normalised):
    """The rewards of the batches trained on after the first reward, most of them from before it."""
    actions = spaces.Box(-1, 1, (1,)) if algorithm is SAC else None
    envs, batches = sb3_envs(unit, sign, normalised, actions), []
    settings = {"learning_starts": FIRST, "buffer_size": 999, "batch_size": 64, "train_freq": 8}
    settings |= {"policy_kwargs": {"net_arch": [4]}, "learning_rate": 0, "seed": 0}
    model = curious(algorithm)("MlpPolicy", envs, curiosity=OPTIONS, **settings).learn(32)
    sample = model.replay_buffer.sample
    model.replay_buffer.sample = lambda *a, **k: batches.append(sample(*a, **k)) or batches[-1]
    model.learn(32, reset_num_timesteps=False).train(gradient_steps=1, batch_size=64)
    return np.concatenate([batch.rewards.numpy() for batch in batches])


@pytest.mark.parametrize(
    ("algorithm", "sign", "normalised"),
    [(DQN, 1, False), (DQN, -1, True), (SAC, -1, False), (SAC, 1, True)],
)
def test_no_replayed_bonus_stays_in_the_provisional_unit(algorithm, sign, normalised):
    usual = replayed(algorithm, 1.0, sign, normalised)
    assert np.mean(usual != 0) > 0.9
    for unit in UNITS:
        expected = usual if normalised else usual * unit
        assert np.array_equal(replayed(algorithm, unit, sign, normalised), expected)


def test_a_replay_buffer_with_weighted_bonuses_goes_on_paying_them():
    options = OPTIONS | {"weight": 0.5}
    model = curious(DQN)("MlpPolicy", Late(1, 1), curiosity=options, buffer_size=99)
    model.replay_buffer.episodic_bonus = np.full((99, 1), 3, "f")
    assert model.learn(4).replay_buffer.episodic_pay[-1] == 6


@pytest.mark.parametrize("sign", [1, -1])
def test_no_diagnosis_depends_on_the_unit(sign):
    def diagnoses(unit):
        engine = Curiosity(Late.observation_space, spaces.Discrete(2), 8, **OPTIONS)
        rng, ends, found = np.random.default_rng(0), np.zeros((256, 8), bool), []
        for block in range(8):
            obs = rng.uniform(0, 9, (257, 8, 1))
            reward = (rng.random(ends.shape) < 0.01 * (block > 4)) * sign * unit
            seen = {
                "obs": obs[:-1],
                "action": rng.integers(2, size=ends.shape),
                "next_obs": obs[1:],
            }
            engine.observe(Transitions(**seen, reward=reward, terminated=ends, truncated=ends))
            found.append(list(engine.diagnosis))
        return found

    usual = diagnoses(1.0)
    assert set(usual[4]) - set(usual[5]) == {"no reward ever seen"}
    assert all(diagnoses(unit) == usual for unit in UNITS)
