"""A transformer policy for MiniGrid: each cell of the view is a token."""

import torch
from torch import nn

import agog


class Transformer(nn.Module):
    def __init__(self, observation_space, action_space, width=32):
        super().__init__()
        cells = observation_space["image"].nvec[..., 0].size
        self.codes, self.places = nn.Embedding(3 * 16, width), nn.Embedding(cells, width)
        self.layer = nn.TransformerEncoderLayer(width, 2, 2 * width, batch_first=True)
        self.head = nn.Linear(cells * width, action_space.n + 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, obs):
        codes = obs["image"].flatten(1, 2) + torch.tensor([0, 16, 32])  # object, colour, state
        tokens = self.layer(self.codes(codes).sum(2) + self.places.weight)
        outputs = self.head(tokens.flatten(1)) / 8
        return outputs[:, :-1], outputs[:, -1]  # logits, value


run = agog.train("MiniGrid-Empty-Random-6x6-v0", network=Transformer, until_success=0.9, rollout=32)
print(run.summary)
assert run.summary["solved"]
