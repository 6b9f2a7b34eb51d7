"""An exported policy acts as the live one does, for every kind of space and network."""

import json
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import agog
from agog.agents.base import Setup
from agog.agents.ppo.agent import PPO
from agog.exporting.formats import FORMATS
from agog.spaces import Layout
from agog.spaces.components import Components

BOX, MOVES = spaces.Box(-1, 1, (3,)), spaces.Discrete(4)
# The image's samples hold codes that MiniGrid lacks.
GRID = spaces.Dict(direction=MOVES, image=spaces.Box(0, 12, (5, 5, 3), np.uint8))
PICTURES = spaces.Tuple(
    [spaces.Box(0, 255, (45, 38, 3), np.uint8), spaces.Box(0, 1, (2, 40, 33)), MOVES]
)
ODD = spaces.Dict(
    action=spaces.Discrete(5, start=-2),
    policy_state=spaces.Box(1e9, 1e9 + 1, (2, 2), np.float64),
    inner=spaces.Dict(flags=spaces.MultiBinary(3), view=spaces.Box(0, 999, (2,), np.int16)),
)
HYBRID = spaces.Dict(
    push=spaces.Box(np.float32([0, -np.inf]), np.float32([10, np.inf])),
    rest=spaces.Tuple([spaces.Discrete(3, start=7), spaces.MultiDiscrete([[2, 50], [70, 3]])]),
)


class Attentive(nn.Module):
    """A transformer over its last four observations, and an LSTM."""

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.embed, self.lstm, self.head = nn.Linear(3, 8), nn.LSTMCell(8, 8), nn.Linear(8, 5)
        self.layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)

    def initial_state(self, batch):
        return {"seen": torch.ones(batch, 4, 3), "lstm": (torch.zeros(batch, 8),) * 2}

    def forward(self, obs, state):
        seen = torch.cat([state["seen"][:, 1:], obs[:, None]], 1)
        lstm = self.lstm(self.layer(self.embed(seen))[:, -1], state["lstm"])
        outputs = self.head(lstm[0])
        return outputs[:, :4], outputs[:, 4], {"seen": seen, "lstm": lstm}


class Plain(nn.Linear):
    def __init__(self, observation_space, action_space):
        super().__init__(observation_space.shape[0], action_space.n + 1)

    def forward(self, obs):
        outputs = super().forward(obs)
        return outputs[:, :-1], outputs[:, -1]


class Branching(Plain):
    def forward(self, obs):
        return super().forward(obs if obs.sum() > 0 else -obs)


class Counting(Plain):
    calls = 0

    def forward(self, obs):
        self.calls += 1
        return super().forward(obs.roll(self.calls, 1))


def policy_for(observations, actions, network=None, masked=False, greedy=True, **settings):
    """Untrained, but with large weights and with statistics, so that every input counts."""
    rng, layouts = np.random.default_rng(0), (Layout.of_observations, Layout.of_actions)
    seen, done = (of(space) for of, space in zip(layouts, (observations, actions), strict=True))
    settings = PPO.Settings(width=16, **settings)
    agent = PPO(
        Setup(seen, done, settings, rng, torch.device("cpu"), network=network, masked=masked)
    )
    agent.setup.unit.size = 3.0
    agent.optimiser.values += torch.tensor(rng.normal(0, 0.3, len(agent.optimiser.values)))
    policy = agent.policy(1, rng, greedy)
    if network is None:
        observations.seed(0)
        rows = (seen.split(observations.sample(), ())[None] for _ in range(9))
        inputs = [policy.inputs.read(row, rng.normal(size=1), np.zeros(1, bool)) for row in rows]
        moments = agent.network.trunk.moments
        moments.update(Components.concatenate(inputs).reals)
        moments.deviation[moments.deviation < 1e-6] = 1
        agent.network.input_scale *= rng.uniform(0.5, 1, len(agent.network.input_scale))
    return policy


def exported(policy, path, **options):
    return agog.export(policy, path, **options), FORMATS[path.suffix]().runner(path)


def zeros(ports, batch):
    return {n: np.zeros((batch, *p["shape"][1:]), p["dtype"]) for n, p in ports["inputs"].items()}


CASES = {
    "grid": (GRID, MOVES, {}, "direction image policy_state"),
    "pictures": (PICTURES, BOX, {"pixels": 400}, "obs.0 obs.1 obs.2 policy_state"),
    "odd": (
        ODD,
        HYBRID,
        {"memory": True, "last_rewards": 2, "options": 10, "masked": True},
        "action inner.flags inner.view policy_state policy_state_ last_reward action_mask",
    ),
    "stateless": (MOVES, spaces.MultiBinary(3), {"last_actions": 0}, "obs"),
    "own": (BOX, MOVES, {"network": Attentive, "masked": True}, "obs policy_state action_mask"),
}


@pytest.mark.parametrize(
    ("case", "suffix"), [*((case, ".onnx") for case in CASES), ("odd", ".pt2"), ("own", ".pt2")]
)
def test_it_acts_as_the_live_policy_at_any_batch_size(case, suffix, tmp_path):
    observations, actions, settings, names = CASES[case]
    policy, rng = policy_for(observations, actions, **settings), np.random.default_rng(1)
    ports, run = exported(policy, tmp_path / f"policy{suffix}")
    assert list(ports["inputs"]) == names.split()
    state, taken = [name for name in ports["inputs"] if name.startswith("policy_state")], set()
    for batch in (1, 7):
        players, given = [deepcopy(policy) for _ in range(batch)], zeros(ports, batch)
        for time in range(8):
            seen = [observations.sample() for _ in players]
            columns = zip(*(policy.observations.arrays(o, (), "obs") for o in seen), strict=True)
            given |= {name: np.stack(column) for name, column in zip(given, columns, strict=False)}
            rewards, masks = rng.normal(size=batch).astype("f"), [None] * batch
            if "last_reward" in given:
                given["last_reward"] = rewards
            if "action_mask" in given:
                given["action_mask"] = masks = rng.random(given["action_mask"].shape) < 0.3
                masks[:, policy.actions.shape.offsets[1:] - 1] = True
            if time == 5 and state:  # one env begins again
                players[0].reset()
                given[state[-1]][0] = 0
            found = list(run(given).values())
            if state:
                given[state[-1]] = found.pop()
            for env, player in enumerate(players):
                live = policy.actions.arrays(player(seen[env], rewards[env], masks[env]), (), "")
                for ours, theirs in zip(found, live, strict=True):
                    np.testing.assert_allclose(ours[env], theirs, atol=1e-3, strict=True)
                taken.add(str(live))
    assert len(taken) > 1


def test_noise_draws_as_the_live_policy_does_and_zeros_are_greedy(tmp_path):
    actions, obs = spaces.Tuple([MOVES, spaces.Box(-np.inf, np.inf, (1,))]), np.float32([0, 0, 0])
    policy = policy_for(BOX, actions, greedy=False, last_actions=0)
    ports, run = exported(policy, tmp_path / "policy.onnx", sample=True)
    given = zeros(ports, 3000)
    greedy = policy_for(BOX, actions, last_actions=0)(obs)
    assert np.allclose(np.column_stack([*run(given).values()]), np.hstack(greedy), atol=1e-5)
    given["noise"] = np.random.default_rng(0).standard_normal(given["noise"].shape, "f")
    (moves, pushes), live = run(given).values(), [policy(obs) for _ in range(3000)]
    shares = np.bincount([move for move, _ in live], minlength=4) / 3000
    assert shares.max() < 0.9
    assert np.bincount(moves, minlength=4) / 3000 == pytest.approx(shares, abs=0.04)
    assert pushes.std() == pytest.approx(np.std([push for _, push in live]), rel=0.06)


def test_a_mask_in_the_observation_is_one_input(tmp_path):
    observations = spaces.Dict(action_mask=spaces.MultiBinary(4), place=BOX)
    ports, run = exported(policy_for(observations, MOVES, masked=True), tmp_path / "policy.pt2")
    assert list(ports["inputs"]) == ["action_mask", "place", "policy_state"]
    found = run(zeros(ports, 4) | {"action_mask": np.eye(4, dtype=np.int8)})
    assert found["action"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("suffix", FORMATS)
def test_it_replaces_only_an_export(suffix, tmp_path):
    path, policy = tmp_path / "new" / f"policy{suffix}", policy_for(BOX, MOVES, Plain)
    agog.export(policy, path)
    first = path.read_bytes()
    agog.export(policy, path, sample=True)
    assert path.read_bytes() != first
    for content in (b"", b"my notes", first.replace(b"agog.json", b"else.json")):
        path.write_bytes(content)
        with pytest.raises(agog.AgogError, match="is not an export"):
            agog.export(policy, path)
        assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("settings", "name", "cause"),
    [
        ({}, "policy.pt", "end it in .onnx"),
        ({"see_compressor": True}, "policy.onnx", "see_compressor=true"),
        ({"network": Branching}, "policy.pt2", "must not branch"),
        ({"network": Counting}, "policy.pt2", "does not act as the policy does"),
    ],
)
def test_what_cannot_be_exported_leaves_no_file(settings, name, cause, tmp_path):
    with pytest.raises(agog.AgogError, match=cause):
        agog.export(policy_for(BOX, MOVES, **settings), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_the_example_takes_the_same_actions_where_agog_cannot_be_imported(cli):
    task, small = "MiniGrid-Empty-Random-5x5-v0", ["--set", "num_envs=8", "--set", "rollout=32"]
    assert cli("train", task, "--steps", 3000, "--out", "run", *small)[0] == 0
    status, printed, _ = cli("export", "run", "--out", "policy.onnx", "--json")
    image = json.loads(printed)["inputs"]["image"]
    assert status == 0 and image == {"dtype": "uint8", "shape": ["batch", 7, 7, 3]}
    example = Path(__file__).parents[1] / "examples" / "play_onnx.py"
    barred = "import sys, runpy; sys.modules.update(agog=None, torch=None); "
    program = f"{barred}runpy.run_path({str(example)!r})"
    command = [sys.executable, "-c", program, "policy.onnx", task]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    policy, env, episodes = agog.load_policy("run", greedy=True), gym.make(task), []
    for seed in range(3):
        (obs, _), over, actions = env.reset(seed=seed), [], []
        policy.reset()
        while not any(over):
            actions.append(int(policy(obs)))
            obs, _, *over, _ = env.step(actions[-1])
        episodes.append(actions)
    assert [json.loads(line.split("actions")[1]) for line in lines[-3:]] == episodes
    assert len({action for actions in episodes for action in actions}) > 1


def test_a_users_network_is_found_as_eval_finds_it(cli):
    class Local(Plain):
        pass

    run = agog.train("CartPole-v1", network=Local, steps=64, out="run")
    agog.export(run, "first.pt2")
    status, _, complaint = cli("export", "run", "--out", "second.pt2")
    assert status == 2 and "--network" in complaint
    status, printed, _ = cli(
        "export", "run", "--out", "second.pt2", "--network", f"{__name__}:Plain"
    )
    assert status == 0 and printed.split()[:5] == ["input", "obs", "float32", "[batch,", "4]"]
    seen, policy = 9 * torch.randn(20, 4), agog.load_policy("run", greedy=True, network=Local)
    for file in ("first.pt2", "second.pt2"):
        actions = torch.export.load(file).module()({"obs": seen})["action"]
        assert actions.tolist() == [policy(obs.numpy()) for obs in seen]


def test_other_agents_are_refused(cli):
    assert cli("train", "toys:Lock", "--agent", "q-learning", "--steps", 64, "--out", "run")[0] == 0
    status, _, complaint = cli("export", "run", "--out", "policy.onnx")
    assert status == 2 and "--agent ppo" in complaint


def test_a_mask_in_the_observation_that_lacks_an_action_does_not_serve(tmp_path):
    seen = spaces.Dict(action_mask=spaces.MultiBinary(3))  # as under `--noise remote`
    policy = policy_for(seen, spaces.Discrete(4), masked=True)
    inputs = agog.export(policy, tmp_path / "a.pt2")["inputs"]
    assert inputs["action_mask_"]["shape"] == ["batch", 4]
