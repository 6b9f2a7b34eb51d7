from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from toys import random_steps

from agog.checkpoint import capture
from agog.models.dirichlet import DirichletModel, Numbering
from agog.models.ensemble import Ensemble
from agog.models.next_step import NextStepModel
from agog.models.recurrent import RecurrentModel
from agog.models.weight_code import coded
from agog.spaces import Layout
from agog.steps import Steps
from agog.util import dct

ACTION = spaces.Discrete(3)
DIGITS = spaces.MultiDiscrete([3, 4])
MIXED = spaces.Dict(digits=DIGITS, place=spaces.Box(1e6, 2e6, (2,), np.float64))
NETWORKS = [NextStepModel, RecurrentModel, Ensemble]


def checked(steps, space):
    return Steps.check(steps, Layout.of_observations(space), Layout.of_actions(ACTION))


def noise(space, seed, time=64):
    return checked(random_steps(space, ACTION, time, 16, seed, ends=0), space)


def ruled(space, seed):
    steps = noise(space, seed)
    steps.next_obs.categories[:] = (steps.obs.categories + steps.action.categories) % [3, 4]
    steps.next_obs.reals[:] = steps.obs.reals + 1e4 * steps.action.categories
    return steps


def build(kind, space, seed=0):
    shapes = Layout.of_observations(space).shape, Layout.of_actions(ACTION).shape
    if kind is DirichletModel:
        return DirichletModel(Numbering(*shapes))
    return kind(*shapes, np.random.default_rng(seed))


@pytest.mark.parametrize(
    ("kind", "space"), [(DirichletModel, DIGITS), *((kind, MIXED) for kind in NETWORKS)]
)
def test_a_model_learns_a_rule_and_not_noise(kind, space):
    saved = {}
    for source in (noise, ruled):
        model, held_out = build(kind, space), source(space, 99)
        model.learn(source(space, 0)[: 1 if kind is DirichletModel else 64])
        early, lesson = model.snapshot(), source(space, 1)
        before = early.bits(held_out)
        for _ in range(1 if kind is DirichletModel else 40 if kind is RecurrentModel else 15):
            model.learn(lesson)
        assert np.array_equal(early.bits(held_out), before)
        saved[source] = (before - model.bits(held_out)).mean()
    assert saved[ruled] > 2 and saved[noise] < 1
    assert model.size_bits() > early.size_bits() > 0

    prediction, outcomes = model.distribution(held_out)[0], model.outcomes(held_out)
    assert np.allclose(prediction.bits(outcomes).ravel(), model.bits(held_out).ravel(), atol=1e-3)
    drawn = prediction.sample(np.random.default_rng(0))
    assert prediction.bits(drawn).mean() < before.mean() - 1
    other = build(kind, space, seed=1)
    other.restore(capture(model))
    assert np.array_equal(other.bits(held_out), model.bits(held_out))
    assert other.size_bits() == model.size_bits()


def test_the_chances_of_a_reals_cells_sum_to_one():
    space = spaces.Box(-1, 1, (1,))
    model, steps = build(NextStepModel, space), noise(space, 0)
    model.learn(steps)
    step = model.reader.values.deviation[0] / 256
    same = steps[np.zeros((6000, 1), int), np.zeros((6000, 1), int)]
    same.next_obs.reals[:, 0, 0] = step * np.arange(-3000, 3000)
    assert np.exp2(-model.bits(same)).sum() == pytest.approx(1, abs=1e-3)


def test_only_the_recurrent_model_remembers():
    def echo(seed):
        steps = noise(DIGITS, seed)
        steps.next_obs.categories[1:, :, 0] = steps.action.categories[:-1, :, 0]
        return replace(steps, obs=noise(DIGITS, seed + 1000).obs)

    bits = {}
    for kind in (NextStepModel, RecurrentModel):
        model = build(kind, DIGITS)
        for seed in range(30):
            model.learn(echo(seed))
        bits[kind] = model.bits(echo(99)).mean()
    assert bits[RecurrentModel] < 2.5 < 3.5 < bits[NextStepModel]


@given(st.integers(1, 9), st.integers(1, 9))
def test_cosines_round_trip_and_keep_norms(rows, columns):
    weights = np.random.default_rng(rows).normal(size=(rows, columns))
    coefficients = dct.coefficients_of(weights)
    assert np.allclose(dct.expand(coefficients, weights.shape), weights, atol=1e-9, rtol=0)
    assert np.linalg.norm(coefficients) == pytest.approx(np.linalg.norm(weights))
    assert np.allclose(dct.expand(np.array([3.0]), weights.shape), 3 / np.sqrt(rows * columns))


def test_smooth_weights_have_a_short_code_and_random_ones_do_not():
    rng = np.random.default_rng(0)
    smooth, rough = dct.expand(40 * rng.normal(size=6), (40, 40)), rng.normal(size=(40, 40))
    (smooth_back, few), (rough_back, many) = coded(smooth, 0.1), coded(rough, 0.1)
    assert few < 200 and many > 1600 * 5
    assert np.std(smooth_back - smooth) < 0.03 and np.std(rough_back - rough) < 0.03
