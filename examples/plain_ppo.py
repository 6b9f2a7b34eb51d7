"""A plain PPO for DeepSea, where only sixteen right choices in a row find the treasure.

The five lines marked `# curiosity` are all that agog needs.

python examples/plain_ppo.py [ROLLOUTS]
"""

import sys

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

import agog  # curiosity

ENVS, STEPS, DISCOUNT, LAMBDA = 32, 128, 0.99, 0.95
torch.manual_seed(0)
TASK = "agog.envs.worlds:agog/DeepSea-v0"
envs = gym.vector.SyncVectorEnv([lambda: gym.make(TASK, size=16)] * ENVS, autoreset_mode="SameStep")
seen, acts = envs.single_observation_space, envs.single_action_space
actor = nn.Sequential(nn.Linear(256, 64), nn.Tanh(), nn.Linear(64, 2))
critic = nn.Sequential(nn.Linear(256, 64), nn.Tanh(), nn.Linear(64, 1))
optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()], 3e-3)
obs, _ = envs.reset(seed=0)
curiosity, recorder = agog.Curiosity(seen, acts, ENVS), agog.Recorder(envs, obs)  # curiosity


def flat(obs):
    return torch.as_tensor(obs).flatten(1).float()


for rollout in range(int(sys.argv[1]) if sys.argv[1:] else 15):
    rows = []
    for _ in range(STEPS):
        inputs = flat(obs)
        action = Categorical(logits=actor(inputs)).sample()
        obs, reward, terminated, truncated, info = envs.step(action.numpy())
        recorder.step(action, obs, reward, terminated, truncated, info)  # curiosity
        after = obs.copy()
        for env in (terminated | truncated).nonzero()[0]:
            after[env] = info["final_obs"][env]
        rows.append(
            (inputs, action, flat(after), *map(torch.tensor, (reward, terminated, truncated)))
        )
    inputs, actions, after, rewards, terminated, truncated = map(
        torch.stack, zip(*rows, strict=True)
    )
    bonus = curiosity.observe(recorder.take())  # curiosity
    rewards = rewards + torch.from_numpy(bonus)  # curiosity

    with torch.no_grad():
        old, values = Categorical(logits=actor(inputs)).log_prob(actions), critic(inputs)[..., 0]
        gains = rewards.float() + DISCOUNT * critic(after)[..., 0] * ~terminated - values
        for t in reversed(range(STEPS - 1)):
            gains[t] += DISCOUNT * LAMBDA * gains[t + 1] * ~(terminated[t] | truncated[t])
        returns, gains = gains + values, (gains - gains.mean()) / gains.std()
    for t in torch.cat([torch.randperm(STEPS) for _ in range(4)]).split(16):
        policy = Categorical(logits=actor(inputs[t]))
        ratio = (policy.log_prob(actions[t]) - old[t]).exp()
        objective = torch.min(ratio * gains[t], ratio.clamp(0.8, 1.2) * gains[t])
        error = critic(inputs[t])[..., 0] - returns[t]
        optimiser.zero_grad()
        (error**2 - objective - 0.01 * policy.entropy()).mean().backward()
        optimiser.step()
    print(f"{(rollout + 1) * ENVS * STEPS} steps: {(rewards > 0.5).sum()} goals")
