from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Categorical, Normal
from toys import Aim, Lock

import agog
from agog.agents.base import Setup
from agog.agents.ppo.agent import PPO, Settings, advantages
from agog.agents.ppo.distribution import ActionDistribution
from agog.agents.ppo.input_scale import InputScaler
from agog.engine import scaling
from agog.envs.task import Task
from agog.spaces import Layout
from agog.spaces.components import Components, Shape
from agog.training.config import Limits, RunConfig
from agog.training.evaluation import evaluate
from agog.training.run import train


def test_truncation_bootstraps_termination_does_not_and_fillers_cut_the_sum():
    # Both envs end on row 1 and take a filler on row 2. The first has both flags set.
    no, yes = [False, False], [True, True]
    steps = agog.Transitions(
        **dict.fromkeys(("obs", "action", "next_obs", "reward")),
        terminated=np.array([no, [True, False], no, no]),
        truncated=np.array([no, yes, no, no]),
        valid=np.array([yes, yes, no, yes]),
    )
    values = np.array([1.0, 2, 8, 3, 4])[:, None].repeat(2, 1)
    gains = advantages(np.ones((4, 2)), values, steps, discount=0.5, gae_lambda=0.5)
    assert gains.T.tolist() == [[0.75, -1, 0, 0], [1.75, 3, 0, 0]]


def published_loss(network, settings, choices, amounts, targets, outputs, sizes):
    """The paper's loss and our shortfall, from PyTorch's own distributions."""
    old, gains, returns, valid = targets
    logits = outputs[:, : network.unused.numel()].unflatten(1, network.unused.shape)
    options = [Categorical(logits=logits[:, at, :size]) for at, size in enumerate(sizes)]
    normal = Normal(outputs[:, network.unused.numel() : -1], network.log_deviation.exp(), False)
    logs = sum(option.log_prob(choice) for option, choice in zip(options, choices.T, strict=True))
    # agog leaves the Gaussian's constant out of every log probability.
    ratio = (logs + (normal.log_prob(amounts) + np.log(2 * np.pi) / 2).sum(1) - old).exp()
    floors = [min(0.003, 0.02 / size) for size in sizes]
    shortfalls = [f * (np.log(f) - o.logits).relu() for f, o in zip(floors, options, strict=True)]
    assert not sizes or 0 < (torch.cat(shortfalls, 1) > 0).float().mean() < 1
    objective = (
        torch.minimum(ratio * gains, ratio.clamp(1 - settings.clip, 1 + settings.clip) * gains)
        + settings.entropy * sum(option.entropy() for option in options)
        + settings.real_entropy * normal.entropy().sum(1)
        - settings.revival * sum(shortfall.sum(1) for shortfall in shortfalls)
        - settings.value_weight * (outputs[:, -1] - returns).square()
    )
    return -(objective * valid).mean()


@pytest.mark.parametrize("memory", [False, True])
@pytest.mark.parametrize(("sizes", "reals"), [((9,), 0), ((), 2), ((5, 2, 3), 3)])
def test_the_slopes_by_hand_are_those_of_the_published_loss(sizes, reals, memory, monkeypatch):
    monkeypatch.setattr("agog.nets.hardware._has_bfloat16", lambda: False)
    rng, rows = np.random.default_rng(0), 96
    parts = [*map(spaces.Discrete, sizes), *[spaces.Box(-1, 1, ())] * reals]
    seen = Layout.of_observations(spaces.Tuple([spaces.Discrete(5), spaces.Box(-1, 1, (3,))]))
    settings = Settings(memory=memory, last_actions=0, see_compressor=False, real_entropy=0.1)
    actions = Layout.of_actions(spaces.Tuple(parts))
    agent = PPO(Setup(seen, actions, settings, rng, torch.device("cpu")))
    network, gradient = agent.network, agent.optimiser.gradient
    agent.optimiser.values += torch.tensor(rng.normal(0, 0.03, len(gradient)))
    network.head[-1].bias.data[: len(sizes) and 1] -= 6
    inputs = Components(rng.integers(5, size=(rows, 1), dtype="i"), rng.normal(size=(rows, 3)))
    given = inputs, torch.zeros(6, network.state_width), torch.tensor(rng.random((16, 6)) < 0.1)
    batch = (
        torch.tensor(rng.random((rows, len(sizes))) * sizes).long(),
        torch.tensor(rng.normal(0, 0.6, (rows, reals))).float(),
    )
    targets = torch.tensor(rng.normal(0, 0.3, (4, rows))).float()
    with torch.no_grad():
        targets[0] += ActionDistribution(network, network(*given)[0], *batch).log_probability
    targets[3] = targets[3] > -0.3

    published_loss(network, settings, *batch, targets, network(*given)[0], sizes).backward()
    wanted = [parameter.grad.clone() for parameter in network.parameters()]
    gradient.zero_()
    network.add_gradients(*given, partial(agent._slope, settings.revival, *batch, targets))
    assert gradient.norm() > 0.01
    for parameter, theirs in zip(network.parameters(), wanted, strict=True):
        assert (parameter.grad - theirs).norm() <= 1e-4 * theirs.norm()


def play(policy, env):
    obs, _ = env.reset()
    policy.reset()
    for _ in range(40):
        obs, reward, terminated, _, info = env.step(policy(obs))
        if terminated:
            break
    return info.get("is_success", reward > 0)


def test_curiosity_opens_a_lock_that_the_plain_learner_cannot(tmp_path):
    task = Task("toys:Lock-v0", {"digits": 16})
    curious = train(RunConfig(task, Limits(150_000, until_success=0.9)), tmp_path / "curious")
    plain = train(RunConfig(task, Limits(curious["steps"]), reward="none"), tmp_path / "plain")
    assert curious["solved"] and plain["success"] == 0
    policy = agog.load_policy(tmp_path / "curious")
    assert sum(play(policy, Lock(16)) for _ in range(20)) >= 15


@pytest.mark.parametrize(("narrow", "revival", "solved"), [(12, 3, True), (1, 0, False)])
def test_an_action_that_is_nearly_always_punished_is_still_learned(
    tmp_path, monkeypatch, narrow, revival, solved
):
    monkeypatch.setattr("agog.agents.ppo.input_scale.NARROW", narrow)
    limits, overrides = Limits(400_000, until_success=0.3), {"revival": revival}
    plan = RunConfig(Task("Taxi-v4"), limits, seed=2, success="terminated", overrides=overrides)
    assert train(plan, tmp_path)["solved"] == solved


@pytest.mark.parametrize(("memory", "low", "high"), [(True, 0.9, 1), (False, 0.35, 0.65)])
def test_only_a_policy_with_memory_recalls_a_cue(tmp_path, memory, low, high):
    overrides = {"memory": memory, "last_actions": 0, "rollout": 32}
    train(
        RunConfig(Task("toys:Cue-v0"), Limits(20_000), reward="none", overrides=overrides), tmp_path
    )
    assert low <= evaluate(tmp_path, 200)["success"] <= high


@pytest.mark.parametrize(("rate", "low", "high"), [(1e-3, 0.9, 1), (0, 0, 0.45)])
def test_mixed_real_and_discrete_actions_are_learned(tmp_path, rate, low, high):
    overrides = {"rollout": 32, "learning_rate": rate}
    train(
        RunConfig(Task("toys:Aim-v0"), Limits(5_000), reward="none", overrides=overrides), tmp_path
    )
    policy, env = agog.load_policy(tmp_path, greedy=True), Aim()
    env.reset(seed=0)
    assert low <= np.mean([play(policy, env) for _ in range(100)]) <= high


def test_a_policy_that_sees_rewards_asks_for_them(tmp_path):
    train(RunConfig(Task("toys:Lock-v0"), Limits(100), overrides={"last_rewards": 2}), tmp_path)
    policy = agog.load_policy(tmp_path)
    assert policy(0) in range(3) and policy(0, 1.0) in range(3)
    with pytest.raises(agog.AgogError, match=r"policy\(obs, reward\)"):
        policy(0)


@pytest.mark.parametrize(("horizon", "low", "high"), [(scaling.HORIZON, 0.5, 1), (0, 0, 0.1)])
def test_the_agent_learns_to_die_only_if_dying_is_free(tmp_path, monkeypatch, horizon, low, high):
    monkeypatch.setattr(scaling, "HORIZON", horizon)
    assert (
        low <= train(RunConfig(Task("agog/Brink-v0"), Limits(60_000)), tmp_path)["success"] <= high
    )


@pytest.mark.parametrize(
    ("options", "tempted"), [({}, False), ({"normalize": False, "weight": 0.1}, True)]
)
def test_a_goal_beside_endless_novelty_is_taken(tmp_path, options, tempted):
    summary = train(
        RunConfig(Task("agog/Temptation-v0"), Limits(60_000), overrides=options), tmp_path
    )
    assert summary["success"] < 0.5 if tempted else summary["success"] > 0.95


@pytest.mark.parametrize(
    ("signal", "rewards", "noise", "others"),
    [(2, [-1, -1], 1 / 64, 0.2), (2, [-1, 1], 0.25, 0.2), (100, [0, 0], 0.25, 1)],
)
def test_inputs_that_outnumber_the_signal_are_turned_down(signal, rewards, noise, others):
    input_scaler = InputScaler(Shape((), signal + 16), Shape((4,) * 4, signal + 16 + 6))
    gains = np.ones(signal + 26, np.float32)
    for kept, expected in (
        (np.arange(signal + 16) < signal, noise),
        (np.ones(signal + 16, bool), 1),
    ):
        for _ in range(40):
            input_scaler.follow(gains, kept, np.array(rewards))
        assert gains[4 : 4 + signal] == pytest.approx(1)
        assert gains[4 + signal : -6] == pytest.approx(expected, abs=1e-3)
        assert gains[[0, -1]] == pytest.approx(1 if kept.all() else others, abs=1e-3)


def test_rare_changes_lead_past_a_ball_that_could_be_moved_for_ever(tmp_path):
    pytest.importorskip("envpool")

    def success(name, overrides):
        task, limits = Task("MiniGrid-BlockedUnlockPickup-v0"), Limits(400_000, until_success=0.5)
        plan = RunConfig(task, limits, history=False, overrides=overrides)
        return train(plan, tmp_path / name)["success"]

    assert success("whole", {}) >= 0.5 and success("control", {"reward.rarity": 0}) < 0.1
