import json

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from agog import load_policy
from agog.agents.tabular.beliefs import digamma, sweep
from agog.util.q_update import choose_action


def trained(cli, *args):
    status, out, err = cli("train", *args, "--json")
    assert status == 0, err
    return json.loads(out)


def test_curiosity_opens_the_lock_for_q_learning(cli):
    common = "Lock-v0", "--agent", "q-learning", "--steps", 15000, "--reward"
    assert trained(cli, *common, "learning-progress")["success"] > 0.8
    assert trained(cli, *common, "none")["success"] < 0.1


@pytest.mark.parametrize("agent", ["q-learning", "planner"])
def test_a_run_resumes_and_its_policy_plays(cli, agent):
    common = "--agent", agent, "--reward", "information-gain", "--out", "a"
    trained(cli, "Lock-v0", *common, "--steps", 8000)
    assert trained(cli, "--resume", "a", "--steps", 20000)["success"] > 0.8
    assert json.loads(cli("eval", "a", "--episodes", 4, "--json")[1])["success"] == 1
    assert [load_policy("a")(digit) for digit in range(10)] == list(toys.Lock().code)


def test_the_planner_needs_its_expected_gain(cli):
    common = "Lock-v0", "--agent", "planner", "--reward", "none", "--steps", 4000
    assert trained(cli, *common)["success"] > 0.8
    assert trained(cli, *common, "--set", "gain_weight=0")["success"] < 0.1


@pytest.mark.parametrize("agent", ["q-learning", "planner"])
def test_real_observations_are_refused_before_the_start(cli, tmp_path, agent):
    status, _, err = cli("train", "CartPole-v1", "--agent", agent)
    assert status == 2 and "'ppo'" in err and not list(tmp_path.iterdir())


def test_ties_are_broken_evenly_and_epsilon_is_kept():
    values, draws = np.array([[1.0, 0.0, 1.0, 0.5]]), (np.arange(1000) + 0.5) / 1000
    chosen = [choose_action(values, 0, 0.2, draw) for draw in draws]
    assert list(np.bincount(chosen)) == [450, 50, 450, 50]


@given(st.floats(1e-3, 1e6))
def test_digamma_agrees_with_scipy(x):
    assert digamma(x) == pytest.approx(special.digamma(x), abs=1e-9)


def test_sweeps_reach_the_fixed_point_of_the_dense_equation():
    rng = np.random.default_rng(0)
    counts, pay, values = rng.poisson(0.5, (10, 5)), rng.random(10), np.zeros((5, 2))
    mass, (pairs, outcomes) = counts.sum(1) + 1.0, np.nonzero(counts)
    shares = counts[pairs, outcomes] / mass[pairs]
    sweep(values, pay, 0.2 / mass, pairs.copy(), outcomes.copy(), shares, 0.9, 300)
    chances = (counts + 0.2) / mass[:, None]
    assert np.allclose(values.ravel(), pay + 0.9 * chances @ values.max(1))
