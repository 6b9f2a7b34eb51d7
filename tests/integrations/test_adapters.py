"""What must hold through every adapter alike."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from torchrl.envs import GymWrapper, SerialEnv, TransformedEnv
from toys import Broken, Counting, Spy

from agog import AgogError, CuriosityReward
from agog.sb3 import curious
from agog.torchrl import CuriosityTransform

STEPS = 32


def vector(makers, mode=AutoresetMode.NEXT_STEP, kind=SyncVectorEnv, **options):
    envs = CuriosityReward(kind(makers, autoreset_mode=mode), **options)
    envs.reset(seed=0)
    for _ in range(STEPS):
        _, _, terminated, truncated, _ = envs.step(envs.action_space.sample())
        if mode is AutoresetMode.DISABLED and (done := terminated | truncated).any():
            envs.reset(options={"reset_mask": done})
    envs.close()
    return envs.curiosity


def single(makers, **options):
    env = CuriosityReward(makers[0](), **options)
    env.reset(seed=0)
    for _ in range(STEPS):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
    return env.curiosity


def sb3(makers, algorithm=A2C, normalised=False, kind=DummyVecEnv, **options):
    envs = kind(makers)
    policy = "MultiInput" if isinstance(envs.observation_space, spaces.Dict) else "Mlp"
    policy += "LstmPolicy" if algorithm is RecurrentPPO else "Policy"
    settings = {DQN: {"buffer_size": 99}, RecurrentPPO: {"n_steps": 16, "n_epochs": 1}}.get(
        algorithm, {}
    )
    envs = VecNormalize(envs) if normalised else envs
    model = curious(algorithm)(policy, envs, curiosity=options, seed=0, **settings)
    model.learn(STEPS * len(makers)).env.close()
    return model.curiosity


def torchrl(makers, **options):
    base = SerialEnv(len(makers), [lambda make=make: GymWrapper(make()) for make in makers])
    transform = CuriosityTransform(list(base.observation_spec.keys(True, True)), **options)
    TransformedEnv(base, transform).rollout(STEPS, break_when_any_done=False)
    return transform.curiosity


ADAPTERS = {"vector": vector, "single": single, "sb3": sb3, "torchrl": torchrl}
VARIANTS = {
    **ADAPTERS,
    "same-step": partial(vector, mode=AutoresetMode.SAME_STEP),
    "disabled": partial(vector, mode=AutoresetMode.DISABLED),
    "normalised": partial(sb3, normalised=True),
    "recurrent": partial(sb3, algorithm=RecurrentPPO),
    "off-policy": partial(sb3, algorithm=DQN),
    "off-policy normalised": partial(sb3, algorithm=DQN, normalised=True),
    "declared": partial(vector, mode=AutoresetMode.SAME_STEP, autoreset_mode="same_step"),
    "async": partial(
        vector, mode=AutoresetMode.SAME_STEP, kind=partial(AsyncVectorEnv, context="fork")
    ),
    "subprocess": partial(sb3, kind=partial(SubprocVecEnv, start_method="fork")),
}
every_adapter = pytest.mark.parametrize("adapter", ADAPTERS.values(), ids=ADAPTERS)


@pytest.mark.parametrize("reuse", [False, True])
@pytest.mark.parametrize("adapter", VARIANTS.values(), ids=VARIANTS)
def test_the_engine_gets_the_same_transitions_and_none_crosses_a_reset(adapter, reuse):
    engine = adapter([partial(Counting, index, reuse=reuse) for index in range(3)], reward=Spy)
    steps = engine.reward.steps()
    for env in range(engine.num_envs):
        real = steps[steps.valid[:, env], env][:20]
        episode, step = np.divmod(np.arange(20), 3 + env)
        assert real.obs.reals.tolist() == np.stack([np.full(20, env), episode, step], 1).tolist()
        assert np.array_equal(real.next_obs.reals, real.obs.reals + np.array([0, 0, 1]))
        assert np.array_equal(real.reward, step + 1) and np.array_equal(real.first, step == 0)
        assert np.array_equal(real.done, step == 2 + env)
        assert np.array_equal(real.terminated, real.done & (episode % 2 == 0))


class Drawn(gym.Env):
    """Draws its observations from a space, and checks its actions against another."""

    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        both = self.np_random.random() < 0.2
        return self.observation_space.sample(), 0.0, both, both, {}


@every_adapter
@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Box(-1, 1, (3,), np.float64), spaces.Box(-1, 1, (2,))),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), spaces.MultiDiscrete([2, 3])),
        (spaces.Box(0, 1, (20, 20, 3)), spaces.Discrete(2)),
        (spaces.Dict(a=spaces.Discrete(4), b=spaces.MultiBinary(3)), spaces.Discrete(2)),
    ],
)
def test_awkward_spaces_are_learned_from(adapter, observations, actions):
    engine = adapter([partial(Drawn, observations, actions)] * 2, learn_every=16)
    assert engine.transitions >= 20 and np.isfinite(engine.diagnostics["pay"])


@every_adapter
def test_both_end_flags_mean_terminated(adapter):
    steps = adapter(
        [partial(Drawn, spaces.Discrete(3), spaces.Discrete(2))], reward=Spy
    ).reward.steps()
    assert steps.done.any() and np.array_equal(steps.terminated, steps.done)


class LateNaN(Broken):
    def step(self, action):
        obs, *rest = Counting.step(self, action)
        return obs, np.nan if self.obs[1] == 1 else rest[0], *rest[1:]


@every_adapter
def test_nan_is_named(adapter):
    with pytest.raises(AgogError, match="reward holds nan, at env 0"):
        adapter([LateNaN])


@every_adapter
@pytest.mark.parametrize("options", [{"wieght": 1}, {"weight": float("nan")}, {"reward": "wander"}])
def test_bad_options_are_refused(adapter, options):
    with pytest.raises(AgogError, match=r"weight|wonder"):
        adapter([Counting], **options)


@pytest.mark.parametrize("adapter", [vector, single])
def test_text_is_refused_unless_keys_leave_it_out(adapter):
    space = spaces.Dict(note=spaces.Text(4), at=spaces.Tuple([spaces.Discrete(3, start=-1)]))
    makers = [partial(Drawn, space, spaces.Discrete(3, start=-1))]
    with pytest.raises(AgogError, match="note is a Text"):
        adapter(makers)
    assert adapter(makers, keys=["at"]).transitions >= 20


class Untouchable(Counting):
    def reset(self, **kwargs):
        raise AssertionError("the environment was reset")


def test_construction_steps_nothing_and_draws_nothing():
    before = torch.get_rng_state()
    assert CuriosityReward(SyncVectorEnv([Untouchable])).curiosity.transitions == 0
    assert torch.equal(before, torch.get_rng_state())
    assert curious(A2C)("MlpPolicy", Untouchable()).curiosity.transitions == 0
