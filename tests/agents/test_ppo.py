import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Categorical, Normal
from toys import Aim, Lock

import agog
from agog.agents.ppo import input_scale
from agog.agents.ppo.agent import Settings, Targets, gae, ppo_loss
from agog.agents.ppo.digits import Digits
from agog.agents.ppo.distribution import ActionDistribution
from agog.agents.ppo.input_scale import InputScaler
from agog.checkpoint.run_folder import RunFolder
from agog.engine import scaling
from agog.envs.task import Task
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
    gains = gae(np.ones((4, 2)), values, steps, discount=0.5, gae_lambda=0.5)
    assert gains.T.tolist() == [[0.75, -1, 0, 0], [1.75, 3, 0, 0]]


def published_loss(logits, allowed, means, deviation, values, batch, settings):
    """The paper's loss and our shortfall, from PyTorch's own distributions, a step at a time."""
    objectives, shortfalls = [], []
    for row, (discrete, continuous, old, advantage, target, valid) in enumerate(
        zip(*batch, strict=True)
    ):
        options = [
            Categorical(logits=x[ok]) for x, ok in zip(logits[row], allowed[row], strict=True)
        ]
        places = [ok[:taken].sum() for ok, taken in zip(allowed[row], discrete, strict=True)]
        normal = Normal(means[row], deviation, False)
        logs = sum(option.log_prob(place) for option, place in zip(options, places, strict=True))
        # agog leaves the Gaussian's constant out of every log probability.
        ratio = (logs + (normal.log_prob(continuous) + np.log(2 * np.pi) / 2).sum() - old).exp()
        floors = [min(0.003, 0.02 / len(option.logits)) for option in options]
        below = [f * (np.log(f) - o.logits).relu() for f, o in zip(floors, options, strict=True)]
        objective = (
            min(ratio * advantage, ratio.clamp(1 - settings.clip, 1 + settings.clip) * advantage)
            + settings.entropy * sum(option.entropy() for option in options)
            + settings.real_entropy * normal.entropy().sum()
            - settings.revival * sum(shortfall.sum() for shortfall in below)
            - settings.value_weight * (values[row] - target) ** 2
        )
        objectives.append(objective * valid)
        shortfalls += below
    assert not shortfalls or 0 < (torch.cat(shortfalls) > 0).float().mean() < 1
    return -torch.stack(objectives).mean()


@pytest.mark.parametrize(("choices", "reals"), [(1, 0), (0, 2), (3, 3)])
def test_the_loss_is_the_published_one(choices, reals):
    rng, rows, settings = np.random.default_rng(0), 48, Settings(real_entropy=0.1)

    def normal(spread, *shape):
        return torch.tensor(rng.normal(0, spread, shape), dtype=torch.float32)

    leaves = [
        normal(3, rows, choices, 9),
        normal(1, rows, reals),
        normal(0.3, reals),
        normal(1, rows),
    ]
    logits, means, log_deviation, values = (leaf.requires_grad_() for leaf in leaves)
    discrete, continuous = (
        torch.tensor(rng.integers(9, size=(rows, choices))),
        normal(1, rows, reals),
    )
    allowed = (normal(1, rows, choices, 9) > -0.5).scatter(2, discrete[..., None], True)
    policy = ActionDistribution(logits, allowed, means, log_deviation)
    old = policy.log_prob(discrete, continuous).detach() + normal(0.3, rows)
    batch = Targets(discrete, continuous, old, *normal(1, 2, rows), 1.0 * (normal(1, rows) > -1))

    ours = ppo_loss(policy, values, batch, settings, settings.revival).total
    theirs = published_loss(logits, allowed, means, log_deviation.exp(), values, batch, settings)
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-4)
    used = [leaf for leaf in leaves if leaf.numel()]
    for got, wanted in zip(
        *(torch.autograd.grad(loss, used) for loss in (ours, theirs)), strict=True
    ):
        assert got.norm() > 0.01 and (got - wanted).norm() <= 1e-4 * wanted.norm()


def rows_of(folder, steps=2048, **overrides):
    overrides = {"num_envs": 8, "rollout": 32, **overrides}
    train(RunConfig(Task("toys:Cue-v0"), Limits(steps), "none", overrides=overrides), folder)
    return [row for row in RunFolder(folder).read_metrics() if "approx_kl" in row]


def test_the_logged_figures_follow_the_update(tmp_path):
    still, fast = (rows_of(tmp_path / str(rate), learning_rate=rate) for rate in (0, 0.03))
    assert all(row["approx_kl"] < 1e-5 and row["clip_fraction"] == 0 for row in still)
    assert all(abs(row["explained_variance"]) < 0.2 for row in still[:1])
    assert still[0]["entropy"] == pytest.approx(np.log(2), abs=0.01)
    assert still[0]["value_loss"] == pytest.approx(1, abs=0.3)
    assert max(row["approx_kl"] for row in fast) > 1e-3 < max(row["clip_fraction"] for row in fast)


@pytest.mark.parametrize(
    ("overrides", "wanted"),
    [
        ({"anneal": "linear"}, lambda done: 0.002 * (1 - done)),
        ({"anneal": "cosine"}, lambda done: 0.002 * np.cos(np.pi * done / 2) ** 2),
        ({"learning_rate": [[0, 0], [1024, 0.01]]}, lambda done: min(0.02 * done, 0.01)),
    ],
)
def test_the_learning_rate_follows_its_schedule(tmp_path, overrides, wanted):
    rows = rows_of(tmp_path, **overrides)
    starts = np.array([0, *(row["steps"] for row in rows[:-1])]) / 2048
    assert [row["learning_rate"] for row in rows] == pytest.approx([*map(wanted, starts)])


@given(st.integers(0, 99), st.sampled_from([0, 8]))
def test_a_mask_leaves_only_allowed_actions_also_in_two_digits(seed, most):
    rng, shape = np.random.default_rng(seed), Shape((5, 70, 3))
    digits, mask = Digits(shape, most), rng.random((16, 78)) < 0.1
    mask[np.arange(16)[:, None], shape.offsets[:-1] + rng.integers(shape.sizes, size=(16, 3))] = (
        True
    )
    scores = rng.normal(size=(16, len(digits.shape.sizes), max(digits.shape.sizes)))
    spelled = np.where(digits.allowed(mask, scores), scores, -np.inf).argmax(2)
    action = digits.read(Components(spelled, np.zeros((16, 0)))).categories
    assert np.take_along_axis(mask, shape.offsets[:-1] + action, 1).all()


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
    plan = RunConfig(
        Task("Taxi-v4"),
        limits,
        seed=2,
        success="terminated",
        action_masks=False,
        overrides=overrides,
    )
    assert train(plan, tmp_path)["solved"] == solved


@pytest.mark.parametrize(("memory", "low", "high"), [(True, 0.9, 1), (False, 0.35, 0.65)])
def test_only_a_policy_with_memory_recalls_a_cue(tmp_path, memory, low, high):
    overrides = {"memory": memory, "last_actions": 0, "rollout": 32}
    train(
        RunConfig(Task("toys:Cue-v0"), Limits(20_000), reward="none", overrides=overrides), tmp_path
    )
    assert low <= evaluate(tmp_path, episodes=200)["success"] <= high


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
    success = evaluate(summary["run"], episodes=200, last=True)["success"]
    assert success < 0.5 if tempted else success > 0.95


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


class Quiz(gym.Env):
    """Names the right action afresh at each step, beside 16 other values that are redrawn."""

    observation_space, action_space = spaces.MultiDiscrete([6, *[4] * 17]), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.append(0, self.np_random.integers(4, size=17))
        return self.obs, {}

    def step(self, action):
        right, age = action == self.obs[1], self.obs[0] + 1
        self.obs = np.append(age, self.np_random.integers(4, size=17))
        return self.obs, float(right), age == 5, False, {}


@pytest.mark.parametrize(("explains", "low", "high"), [(input_scale.EXPLAINS, 4.5, 5), (9, 0, 4)])
def test_noise_that_the_reward_depends_on_is_not_drowned(
    tmp_path, monkeypatch, explains, low, high
):
    monkeypatch.setattr(input_scale, "EXPLAINS", explains)
    assert low < agog.train(Quiz, steps=45_000, out=tmp_path).summary["return"] <= high
