"""Whatever an env does, a run goes on rightly, or saves and says what it did."""

from tempfile import TemporaryDirectory

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from strangers import FAULTS, Stranger, habits, nested, raising, stranger
from toys import same

from agog import AgogError, History
from agog.checkpoint.run_folder import RunFolder
from agog.training.config import Limits, RunConfig
from agog.training.run import resume, train

TWO = spaces.Discrete(2)
SMALL = {"num_envs": 3, "rollout": 8, "width": 8, "minibatches": 2, "learn_every": 24}


def plan(task):
    return RunConfig(task, Limits(90), overrides=SMALL)


def weights(task):
    with TemporaryDirectory() as run:
        train(plan(task), run)
        return RunFolder(run).load()["agent"]


@settings(max_examples=10)
@given(nested, nested, habits)
def test_harmless_habits_give_the_same_weights(seen, actions, own):
    expected = weights(stranger(seen, actions)[0])
    assert same(weights(stranger(seen, actions, habits=own)[0]), expected)


def check_saved_and_resumable(seen, fault, culprit, when):
    task, made = stranger(seen, TWO, fault=fault, culprit=culprit, when=when)
    with TemporaryDirectory() as run:
        with pytest.raises(AgogError, match=fault[2]) as caught:
            train(plan(task), run)
        assert f"env {culprit}" in str(caught.value) and "--resume" in str(caught.value)
        assert not any(env.open for env in made)
        saved = RunFolder(run).load()["steps"]
        assert 3 * (when - 1) / 2 <= saved == len(History(f"{run}/history"))
        stranger(seen, TWO)
        assert resume(run)["steps"] == len(History(f"{run}/history")) >= 90


@given(nested, st.sampled_from(list(FAULTS)), st.integers(0, 2), st.integers(1, 25))
def test_a_fault_is_told_and_the_run_can_be_resumed(seen, fault, culprit, when):
    check_saved_and_resumable(seen, FAULTS[fault], culprit, when)


@pytest.mark.parametrize("when", [1, 9, 12])
@pytest.mark.parametrize(
    ("seen", "value"),
    [(TWO, 2), (spaces.Box(0, 1, (2,)), np.nan), (spaces.Box(0, 1, (16, 16, 3)), 99)],
)
def test_so_is_a_value_outside_its_space(seen, value, when):
    fault = "obs", lambda obs: np.full_like(obs, value), f"obs holds {value}"
    check_saved_and_resumable(seen, fault, 1, when)


def test_the_command_exits_with_2_and_a_failed_close_costs_nothing(cli):
    class Stuck(Stranger):
        close = raising(OSError)

    stranger(TWO, TWO, fault=FAULTS["EOFError"], when=9)
    status, _, said = cli("train", "Stranger-v0", "--out", "run", "--set", "num_envs=2")
    assert status == 2 and "EOFError" in said and "deep_in_the_simulator" in said
    stranger(TWO, TWO, kind=Stuck)
    assert cli("train", "--resume", "run", "--steps", 50)[0] == 0
