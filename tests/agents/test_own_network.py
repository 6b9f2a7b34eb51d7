"""PPO trains a plain `nn.Module` of the user's."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from toys import Aim, Cue, random_steps

import agog
from agog.agents.ppo.own_network import OwnNetwork
from agog.nets.observations import TensorView
from agog.spaces import Layout

QUICK = {"reward": "none", "rollout": 32, "history": False}


class Forgetful(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.embed, self.drop = nn.Embedding(observation_space.n, 16), nn.Dropout(0.5)
        self.head, self.unused = nn.Linear(16, action_space.n + 1), nn.Linear(1, 1)

    def forward(self, obs):
        out = self.head(self.drop(self.embed(obs)))
        return out[:, :-1], out[:, -1]


class Recalling(Forgetful):
    """Its state is nested, of two types, and does not begin as zeros."""

    def __init__(self, *both):
        super().__init__(*both)
        self.cell = nn.LSTMCell(16, 16)

    def initial_state(self, batch):
        return {"lstm": (torch.zeros(batch, 16),) * 2, "age": torch.full((batch,), 7)}

    def forward(self, obs, state):
        assert state["age"].dtype == torch.long and (state["age"][obs > 0] == 7).all()
        lstm = self.cell(self.embed(obs), state["lstm"])
        out = self.head(lstm[0])
        return out[:, :-1], out[:, -1:], {"age": state["age"] + 1, "lstm": lstm}


@pytest.mark.parametrize(("network", "low", "high"), [(Recalling, 0.9, 1), (Forgetful, 0.35, 0.65)])
def test_only_a_network_with_a_state_recalls_a_cue(tmp_path, network, low, high):
    run = agog.train(Cue, network=network, steps=12_000, out=tmp_path, **QUICK)
    assert low <= agog.evaluate(run.policy, Cue, episodes=200)["success"] <= high
    with pytest.raises(agog.AgogError, match="network="):
        agog.load_policy(tmp_path)
    again = agog.load_policy(tmp_path, network=network)
    assert low <= agog.evaluate(again, Cue, episodes=200)["success"] <= high


class Aiming(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 4))

    def forward(self, obs):
        out = self.layers(obs["target"][:, None] / 5 - 3)
        return out[:, :3], out[:, 3]


def test_mixed_actions_are_learned(tmp_path):
    options = {"learning_rate": 3e-3, "out": tmp_path, **QUICK}
    run = agog.train(Aim, network=Aiming, until_success=0.8, steps=20_000, **options)
    assert run.summary["solved"] and run.summary["steps"] > 512


def returning(result, **more):
    def forward(self, obs, *state):
        return result(self.head(self.embed(obs)), *state)

    return type("Wrong", (Forgetful,), {"forward": forward, **more})


def zeros(_, batch):
    return torch.zeros(batch, 2)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (returning(lambda out: out), r"must return \(logits, value\)"),
        (returning(lambda out: (out, out[:, 0])), r"logits must be \[batch, 2\].*gave \[3, 3\]"),
        (returning(lambda out: (out[:, :2], out)), r"value must be \[batch\]"),
        (returning(lambda out: (out[:, :2].detach(), out[:, 0])), "finite and trainable"),
        (returning(lambda out: out @ out[0, :2]), "(?s)Wrong failed.*size mismatch"),
        (returning(lambda out, _: (out[:, :2], out[:, 0]), initial_state=zeros), "value, state"),
        (returning(lambda out, _: (out[:, :2], out[:, 0], out), initial_state=zeros), "first form"),
        (returning(None, initial_state=lambda _, batch: torch.zeros(1, batch, 2)), "batch first"),
        (nn.ReLU, r"ReLU\(observation_space, action_space\)"),
    ],
)
def test_wrong_outputs_are_named_before_a_folder_is_made(tmp_path, network, message):
    with pytest.raises(agog.AgogError, match=message):
        agog.train(Cue, network=network, out=tmp_path / "a")
    assert not list(tmp_path.iterdir())


def test_a_network_gets_tensors_of_its_space_and_the_noise_mask():
    space = spaces.Dict(
        door=spaces.Discrete(3, start=-1),
        rest=spaces.Tuple([spaces.Box(-1, 1, (2, 2), np.float64), spaces.MultiBinary(2)]),
        view=spaces.Box(0, 255, (64, 48, 3), np.uint8),
    )
    layout, given = Layout.of_observations(space), random_steps(space, spaces.Discrete(2), 1, 4).obs
    view, told = TensorView(layout), []
    seen = view(layout.split(given, (1, 4)).flat(), torch.device("cpu"))
    assert seen["door"].tolist() == (given["door"][0] + 1).tolist()
    assert np.allclose(seen["rest"][0], given["rest"][0][0])
    assert np.allclose(seen["view"].permute(0, 2, 3, 1) * 255, given["view"][0])
    assert view.space["view"].shape == (3, 64, 48) and view.space["door"] == spaces.Discrete(3)

    class Listening(nn.Linear):
        def __init__(self, *_):
            super().__init__(2, 3)
            self.see_noise = told.append

        def forward(self, obs):
            return super().forward(obs["rest"][1].float()).split(2, 1)

    signal = np.ones(layout.shape.pooled().width, bool)
    signal[[2, 3, -1]] = False
    OwnNetwork(Listening, layout, Layout.of_actions(spaces.Discrete(2))).adapt(None, signal, None)
    (noise,) = told
    assert noise["rest"][1].tolist() == [[False, True]] and noise["rest"][0][0, 0, 0]
    assert noise["view"][0, 2, -1, -1] and not noise["view"][0, :2].any()
