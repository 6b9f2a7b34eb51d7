import time

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import entr, rel_entr
from toys import random_steps

from agog import AgogError, Curiosity
from agog.engine.check import check_reward
from agog.models.next_step import NextStepModel, listed
from agog.rewards import classic
from agog.rewards.classic.reliability import KINDS
from agog.spaces import Layout
from agog.steps import Steps

STATES, ACTIONS, ENVS = spaces.Discrete(8), spaces.Discrete(2), 16
VARIANTS = [
    *(("learning-progress", {"predicts": kind}) for kind in KINDS),
    ("learning-progress", {"signed": True}),
    ("information-gain", {"measure": "entropy"}),
    ("information-gain", {"measure": "probability"}),
    ("compression-progress", {"time_aware": True, "advance": False}),
]


def engine(reward, **settings):
    raw = {"weight": 1, "normalize": False, "learn_every": 64 * ENVS}
    return Curiosity(STATES, ACTIONS, ENVS, reward=reward, **raw, **settings)


def half_ruled(seed, rows=64):
    """States 0 to 3 follow a rule; 4 to 7 lead anywhere."""
    steps = random_steps(STATES, ACTIONS, rows, ENVS, seed, ends=0)
    steps.action = np.random.default_rng(seed + 1000).integers(2, size=steps.obs.shape)
    steps.next_obs = np.where(steps.obs < 4, steps.obs + 3 * steps.action, steps.next_obs)
    return steps


def pay_by_half(curiosity, blocks):
    """[block, half]: the mean pay for the rule, and for the noise."""
    means = []
    for steps in map(half_ruled, range(blocks)):
        pay = curiosity.observe(steps)
        means.append([pay[steps.obs < 4].mean(), pay[steps.obs >= 4].mean()])
    return np.array(means)


@pytest.mark.parametrize("reward", classic.REWARDS)
def test_each_reward_keeps_the_protocol_on_every_space(reward):
    check_reward(reward)


@pytest.mark.parametrize("model", ["table", "network"])
@pytest.mark.parametrize(("reward", "settings"), VARIANTS)
def test_each_variant_keeps_the_protocol(reward, settings, model):
    check_reward(reward, spaces.MultiDiscrete([3, 4]), ACTIONS, model=model, **settings)


@pytest.mark.parametrize("model", ["table", "network"])
def test_noise_pays_error_for_ever_and_progress_does_not_last(model):
    ruled, noisy = pay_by_half(engine("prediction-error", model=model), 12)[-1]
    assert ruled < 0.05 and noisy == pytest.approx(7 / 8, abs=0.05)
    for reward in ("learning-progress", "information-gain"):
        pay = pay_by_half(engine(reward, model=model), 25)
        assert 0 < pay[-5:, 1].mean() < 0.25 * pay.max()


@pytest.mark.parametrize("model", ["table", "network"])
def test_bits_are_saved_on_the_rule_and_not_on_the_noise(model):
    ruled, noisy = pay_by_half(engine("compression-progress", model=model), 12).sum(0)
    assert ruled > noisy and noisy < 0


@given(st.integers(0, 1000), st.floats(0.1, 5))
def test_the_tables_pay_what_the_definitions_say(seed, prior):
    steps = half_ruled(seed, rows=3)
    paid = {
        measure: engine("information-gain", measure=measure, prior=prior).observe(steps)
        for measure in ("kl", "entropy", "probability")
    }
    paid["saved"] = engine("compression-progress", prior=prior).observe(steps)
    model = engine("compression-progress", prior=prior).reward.form.model
    layouts = engine("none").observations, engine("none").actions
    flat = Steps.check(steps, *layouts)[np.ones(steps.obs.shape, bool)]
    for at in range(steps.obs.size):
        step, history, before = flat[at : at + 1], flat[: at + 1], model.snapshot()
        model.learn(step)
        old, new = (m.distribution(step)[0].probabilities for m in (before, model))
        costs = [m.size_bits() + m.bits(history).sum() for m in (before, model)]
        expected = {
            "kl": rel_entr(new, old).sum(),
            "entropy": abs(entr(new).sum() - entr(old).sum()),
            "probability": np.abs(new - old).sum(),
            "saved": costs[0] - costs[1],
        }
        assert {k: pay.flat[at] for k, pay in paid.items()} == pytest.approx(expected, abs=1e-5)


def test_the_time_aware_measure_charges_for_a_slower_model():
    plain, timed = (engine("compression-progress", time_aware=flag) for flag in (False, True))
    extra = timed.observe(half_ruled(0)) - plain.observe(half_ruled(0))
    assert extra.max() <= 0 and extra.flat[0] == pytest.approx(-1)


@pytest.mark.parametrize("advance", [True, False])
def test_a_networks_pay_sums_to_its_savings(advance):
    curiosity, paid, saved = engine("compression-progress", model="network", advance=advance), 0, 0
    for seed in range(6):
        paid += curiosity.observe(half_ruled(seed)).sum(dtype=float)
        saved += curiosity.diagnostics["bits_saved"]
    owed = curiosity.reward.form.owed
    assert paid + owed == pytest.approx(saved, abs=0.1) and abs(paid) > 1000
    assert advance or owed == pytest.approx(curiosity.diagnostics["bits_saved"])


def test_a_delayed_saving_is_the_same_saving_later():
    at_once = pay_by_half(engine("compression-progress", model="network", advance=False), 2)
    late = pay_by_half(engine("compression-progress", delay=2, advance=False), 4)
    assert not late[:3].any() and late[3].all() and np.allclose(late[3], at_once[1])


def test_a_background_compressor_pays_when_it_has_finished(tmp_path):
    wanted = engine("compression-progress", model="network")
    wanted.observe(half_ruled(0))
    curiosity = engine("compression-progress", background=True)
    curiosity.observe(half_ruled(0))
    while not curiosity.diagnostics["bits_saved"]:
        time.sleep(0.01)
        curiosity.observe(half_ruled(1))
    assert curiosity.diagnostics["bits_saved"] == pytest.approx(wanted.diagnostics["bits_saved"])
    curiosity.observe(half_ruled(2))
    curiosity.save(tmp_path / "c.agog")
    assert Curiosity.load(tmp_path / "c.agog").reward.form.saving == curiosity.reward.form.saving


def test_replayed_steps_do_not_depend_on_each_other():
    curiosity, steps = engine("information-gain"), half_ruled(1)
    curiosity.observe(half_ruled(0))
    forwards = curiosity.score(steps, episodic=False)
    assert np.array_equal(curiosity.score(steps[::-1], episodic=False), forwards[::-1])
    assert not np.array_equal(curiosity.score(steps), forwards)


def test_unfit_settings_are_named():
    with pytest.raises(AgogError, match="'network' serves any space"):
        Curiosity(spaces.Box(0, 1), ACTIONS, reward="prediction-error", model="table")
    with pytest.raises(AgogError, match="needs a prior"):
        engine("information-gain", prior=0)
    with pytest.raises(AgogError, match="confidence module"):
        engine("learning-progress", predicts="changes", signed=True)


@pytest.mark.parametrize(
    ("reward", "model"),
    [
        ("information-gain", "table"),
        ("compression-progress", "table"),
        ("compression-progress", "network"),
        ("prediction-error", "network"),
        ("learning-progress", "network"),
        ("information-gain", "network"),
    ],
)
def test_a_new_rule_is_a_discovery_and_more_noise_is_not(reward, model):
    def found(ruled):
        curiosity = engine(reward, model=model)
        for seed in range(11):
            steps = random_steps(STATES, ACTIONS, 64, ENVS, seed, ends=0)
            steps.obs = steps.obs % 4 + 4 * (seed == 10 and ruled)
            if seed == 10 and ruled:
                steps.next_obs = steps.obs - 3
            curiosity.observe(steps)
        return [discovery["steps"] for discovery in curiosity.discoveries.found]

    assert found(ruled=True) == [11 * 64 * ENVS] and not found(ruled=False)


def test_steady_bits_charge_for_coarser_units():
    space, costs = spaces.Box(-np.inf, np.inf, (2,)), []
    layouts = Layout.of_observations(space), Layout.of_actions(ACTIONS)
    for size in (1, 8):
        steps = Steps.check(random_steps(space, ACTIONS), *layouts)
        steps.obs.reals, steps.next_obs.reals = size * steps.obs.reals, size * steps.next_obs.reals
        model = NextStepModel(layouts[0].shape, layouts[1].shape, np.random.default_rng(0))
        model.adapt(listed(steps))
        costs.append([model.bits(steps).mean(), model.steady_bits(steps).mean()])
    assert np.diff(costs, axis=0)[0] == pytest.approx([0, 2 * 3], abs=1e-3)
