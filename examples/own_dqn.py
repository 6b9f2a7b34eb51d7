"""A DQN agent of one's own, for FrozenLake's 16 states and 4 actions."""

from torch import nn, optim, tensor

import agog


class DQN(agog.Agent):
    def __init__(self, setup):
        super().__init__(setup)
        self.q = nn.Sequential(nn.EmbeddingBag(16, 64), nn.ReLU(), nn.Linear(64, 4))
        self.adam, self.replay = optim.Adam(self.q.parameters(), 1e-3), []

    def act(self, obs, action_mask, rng, explore):
        values = self.q(tensor(obs.categories)).numpy()
        return (values + 1e6 * (rng.random(values.shape) < 0.05 * explore)).argmax(1)  # ε-greedy

    def learn(self, steps, bonus):
        self.replay = [*self.replay[-99:], (steps, steps.reward + bonus)]
        batches = [self.replay[at] for at in self.rng.integers(len(self.replay), size=8)]
        targets = [self.q(tensor(s.next_obs.categories)).amax(1).detach() for s, _ in batches]
        for (s, reward), target in zip(batches, targets, strict=True):
            q = self.q(tensor(s.obs.categories))[range(len(reward)), s.action.categories[:, 0]]
            self.adam.zero_grad()
            (q - tensor(reward) - 0.9 * tensor(~s.terminated) * target).square().mean().backward()
            self.adam.step()


run = agog.train("FrozenLake-v1", env_kwargs={"is_slippery": False}, agent=DQN, steps=30_000)
print(agog.evaluate(run.path, agent=DQN))
