import numpy as np
import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import GymEnv, GymWrapper, SerialEnv, TransformedEnv, check_env_specs
from torchrl.modules import OneHotCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE
from toys import Counting, Spy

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
