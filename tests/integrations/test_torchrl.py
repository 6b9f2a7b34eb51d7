from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import (
    ActionDiscretizer,
    Compose,
    GymEnv,
    GymWrapper,
    ObservationNorm,
    SerialEnv,
    StepCounter,
    TransformedEnv,
    check_env_specs,
)
from torchrl.modules import OneHotCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE
from toys import Counting, Spy, same

from agog import AgogError, Curiosity
from agog.torchrl import CuriosityTransform


def test_specs_hold_and_a_frozen_engine_does_not_count_the_check():
    transform = CuriosityTransform(features=True, frozen=True)
    env = TransformedEnv(SerialEnv(2, lambda: GymEnv("CartPole-v1")), transform)
    check_env_specs(env)
    assert transform.curiosity.transitions == 0
    rollout = env.rollout(3)
    assert rollout["next", "curiosity"].any() and not rollout["curiosity"][:, 0].any()


def test_a_replay_buffer_does_not_pay_again():
    transform = CuriosityTransform(reward=Spy, weight=1, normalize=False)
    rollout = TransformedEnv(GymWrapper(Counting()), transform).rollout(3)
    assert rollout["next", "reward"].ravel().tolist() == [3, 5, 7]
    assert rollout["next", "task_reward"].ravel().tolist() == [1, 2, 3]
    buffer = ReplayBuffer(storage=LazyTensorStorage(9), transform=transform.clone(), batch_size=8)
    buffer.extend(rollout)
    sample = buffer.sample()["next"]
    assert torch.equal(sample["reward"], sample["task_reward"] + sample["bonus"])
    assert transform.curiosity.transitions == 3


def test_later_transforms_do_not_change_what_the_engine_sees():
    transform = CuriosityTransform(reward=Spy)
    envs = SerialEnv(2, [partial(lambda i: GymWrapper(Counting(i)), i) for i in range(2)])
    scaled = ObservationNorm(loc=5.0, scale=10.0, in_keys=["observation"])
    TransformedEnv(envs, Compose(transform, scaled)).rollout(9, break_when_any_done=False)
    steps = transform.curiosity.reward.steps()
    assert np.all(steps.next_obs.reals - steps.obs.reals == [0, 0, 1])
    assert steps.obs.reals[:, 0, 2].tolist() == [0, 1, 2] * 3


def test_the_engine_gets_the_action_as_the_env_did():
    transform = CuriosityTransform(reward=Spy)
    coarse = ActionDiscretizer(4, out_action_key="choice")
    env = TransformedEnv(GymEnv("Pendulum-v1"), Compose(coarse, transform))
    env.step(env.reset().set("choice", torch.tensor([3])))
    assert transform.curiosity.reward.steps().action.reals.item() == 1.5


def test_a_gymnasium_vector_env_gives_its_final_observations():
    transform = CuriosityTransform(reward=Spy)
    same_step = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
    envs = GymWrapper(gym.make_vec("CartPole-v1", 2, "sync", same_step))
    env = TransformedEnv(envs, transform, auto_unwrap=True)
    env.set_seed(0)
    env.rollout(80, break_when_any_done=False)
    env.close()
    steps = transform.curiosity.reward.steps()
    tilts = np.abs(steps.next_obs.reals[steps.done, 2])
    assert len(tilts) and tilts.min() > 0.2 > np.abs(steps.obs.reals[steps.first, 2]).max()


@pytest.mark.parametrize("auto_unwrap", [True, False])
def test_a_vector_env_that_reuses_its_arrays_gives_its_final_observations(auto_unwrap):
    transform, makers = CuriosityTransform(reward=Spy), [partial(Counting, reuse=True)] * 2
    envs = gym.vector.SyncVectorEnv(makers, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)
    env = TransformedEnv(GymWrapper(envs), transform, auto_unwrap=auto_unwrap)
    env.rollout(9, break_when_any_done=False)
    assert transform.curiosity.reward.steps().next_obs.reals[:, 0, 2].tolist() == [1, 2, 3] * 3


def test_an_env_whose_steps_cross_resets_is_refused():
    env = TransformedEnv(GymEnv("CartPole-v1", num_envs=2), CuriosityTransform(), auto_unwrap=True)
    with closing(env), pytest.raises(AgogError, match="SerialEnv"):
        env.reset()


def test_the_envs_state_dict_carries_the_engine():
    def make(reward="rnd"):
        return TransformedEnv(GymEnv("CartPole-v1"), CuriosityTransform(reward=reward))

    trained, fresh = make(), make()
    trained.rollout(5)
    fresh.load_state_dict({})
    fresh.load_state_dict(trained.state_dict())
    assert fresh.transform.curiosity.transitions == 5
    with pytest.raises(AgogError, match="another reward"):
        make("icm").load_state_dict(trained.state_dict())


class PaysForActionOne(Spy):
    def score(self, steps, memory):
        return steps.action.categories[..., 0].astype(float)


def share_of_action_one(weight):
    torch.manual_seed(0)
    transform = CuriosityTransform(reward=PaysForActionOne, weight=weight, task_reward=False)
    env = TransformedEnv(SerialEnv(2, lambda: GymEnv("CartPole-v1")), transform)
    env.set_seed(0)
    logits = TensorDictModule(torch.nn.Linear(4, 2), ["observation"], ["logits"])
    actor = ProbabilisticActor(
        logits, ["logits"], distribution_class=OneHotCategorical, return_log_prob=True
    )
    critic = ValueOperator(torch.nn.Linear(4, 1))
    advantage, loss = (
        GAE(gamma=0.5, lmbda=0.5, value_network=critic),
        ClipPPOLoss(actor, critic, normalize_advantage=True),
    )
    optimiser = torch.optim.Adam(loss.parameters(), 0.05)
    for batch in Collector(env, actor, frames_per_batch=64, total_frames=512):
        with torch.no_grad():
            advantage(batch)
        for _ in range(4):
            losses = loss(batch.reshape(-1))
            optimiser.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"]).backward()
            optimiser.step()
    assert transform.curiosity.transitions == 512
    return np.mean(batch["action"].argmax(-1).numpy())


def test_a_collector_and_the_ppo_loss_learn_from_the_bonus():
    assert share_of_action_one(1.0) > 0.8 and share_of_action_one(-1.0) < 0.2


def counting(count):
    return SerialEnv(count, lambda: GymWrapper(Counting()))


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("given", [False, True])
def test_a_clone_starts_from_the_engine_and_never_trains_it(count, given, tmp_path):
    options = {"reward": "rnd", "learn_every": 4, "history": tmp_path}
    if given:
        spaces = Counting.observation_space, Counting.action_space
        options = {"engine": Curiosity(*spaces, 2, **options)}
    transform = CuriosityTransform(**options)
    env = TransformedEnv(counting(2), Compose(transform, StepCounter()))
    early = TransformedEnv(counting(count), env.transform.clone())
    early.rollout(2)
    env.rollout(3)
    before = transform.curiosity.state()
    late = TransformedEnv(counting(count), env.transform.clone())
    late.rollout(3)
    assert transform.curiosity.transitions == 6 and same(before, transform.curiosity.state())
    assert early.transform[0].curiosity.transitions == 2 * count
    assert late.transform[0].curiosity.transitions == 6 + 3 * count


@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize(
    "extend",
    [
        lambda env: env.append_transform(StepCounter()),
        lambda env: TransformedEnv(env, StepCounter(), auto_unwrap=True),
    ],
)
def test_adding_a_transform_keeps_the_engine(extend, steps_before):
    transform = CuriosityTransform()
    env = TransformedEnv(counting(1), transform)
    if steps_before:
        env.rollout(steps_before)
    extend(env).rollout(3)
    assert transform.curiosity.transitions == steps_before + 3
