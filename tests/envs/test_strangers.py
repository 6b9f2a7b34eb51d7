"""Whatever an env does, its vector env goes on rightly or says what it did."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import batch_space
from hypothesis import given, settings
from hypothesis import strategies as st
from strangers import FAULTS, HABITS, Stranger, habits, nested, raising, stranger

from agog.agents.positions import positions
from agog.envs.faults import EnvError
from agog.envs.serial import Infos
from agog.transitions import map_leaves

TWO = spaces.Discrete(2)
noises = st.sampled_from([None, None, "static", "sticky"])
limits = st.sampled_from([None, 50])


def play(task, steps=12):
    with closing(task.make_vector(3, 0)) as envs:
        actions = batch_space(envs.single_action_space, 3)
        actions.seed(0)
        seen = [map_leaves(np.copy, envs.reset(seed=1)[0])]
        for action in (actions.sample() for _ in range(steps)):
            *outcome, info = envs.step(action)
            seen.append((map_leaves(np.copy, (action, *outcome)), info["age"]))
            assert positions(envs, info) is None
    return seen


@pytest.mark.parametrize("habit", HABITS)
@settings(max_examples=6)
@given(nested, nested, noises, habits)
def test_harmless_habits_change_nothing(habit, seen, actions, noise, others):
    expected = play(stranger(seen, actions, noise)[0])
    own = [habit, *(name for name in others if HABITS[name][0] != HABITS[habit][0])]
    played = play(stranger(seen, actions, noise, habits=own)[0])
    assert data_equivalence(played, expected, exact=True)


@pytest.mark.parametrize("fault", FAULTS)
@settings(max_examples=6)
@given(nested, noises, limits, st.integers(0, 2), st.integers(0, 8))
def test_a_fault_is_named_with_its_env_and_call(fault, seen, noise, limit, culprit, when):
    task, made = stranger(
        seen, TWO, noise, None, limit, fault=FAULTS[fault], culprit=culprit, when=when
    )
    with pytest.raises(EnvError, match=FAULTS[fault][2]) as caught:
        play(task)
    assert str(caught.value).startswith(f"env {culprit} failed in {made[culprit].last_call}: ")
    assert "serial.py" not in str(caught.value) and not any(env.open for env in made)


@pytest.mark.parametrize(
    ("space", "obs"),
    [(TWO, 0.5), (TWO, np.nan), (spaces.Box(0, 255, (2,), np.uint8), np.array([0, 256]))],
)
def test_a_value_that_its_type_cannot_hold_is_not_rounded(space, obs):
    with pytest.raises(EnvError, match=r"obs holds (0\.5|nan|256), but its space is of u?int"):
        play(stranger(space, TWO, fault=("obs", lambda _: obs))[0])


def test_a_reset_of_the_old_kind_is_named():
    class Old(Stranger):
        def reset(self):
            return 0

    with pytest.raises(EnvError, match=r"env 0 failed in reset.*old Gym API"):
        play(stranger(TWO, TWO, kind=Old)[0])


def test_an_interrupt_is_no_fault_of_the_env():
    with pytest.raises(KeyboardInterrupt):
        play(stranger(TWO, TWO, fault=("result", raising(KeyboardInterrupt)), when=3)[0])


def test_a_scarce_simulator_is_closed_and_its_count_suggested():
    def scarce(**traits):
        if len(traits["made"]()) == 2:
            raise SystemExit("no licence left")
        return Stranger(**traits)

    task, made = stranger(TWO, TWO, kind=scarce)
    with pytest.raises(EnvError, match=r"(?s)^env 2 .*no licence.*--set num_envs=2.*in scarce"):
        task.make_vector(3, 0)
    assert [env.open for env in made] == [False, False]
    made.clear()
    envs = task.make_vector(lambda seen, actions: seen.shape.sizes[0], 0)
    assert envs.num_envs == len(made) == 2


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (lambda **_: gym.Env(), "observation_space is missing"),
        (lambda **t: (t["made"]() or [Stranger(**t)])[0], "env 1 .* same object"),
        (
            lambda **t: Stranger(**t | {"actions": spaces.Discrete(2 + len(t["made"]()))}),
            r"env 1 .* action_space is Discrete\(3\)",
        ),
    ],
)
def test_copies_that_cannot_serve_are_refused(kind, message):
    with pytest.raises(EnvError, match=message):
        stranger(TWO, TWO, kind=kind)[0].make_vector(2, 0)


def test_a_failed_close_is_a_warning_and_the_rest_are_closed(caplog):
    task, made = stranger(TWO, TWO)
    envs = task.make_vector(3, 0)
    made[0].close = lambda: raising(BrokenPipeError)(None)
    envs.close()
    assert [env.open for env in made] == [True, False, False]
    assert "env 0 failed in close: BrokenPipeError" in caplog.text


def test_info_has_a_value_or_none_for_each_env():
    info = Infos([{"a": 1}, {}, {"x_position": 2, "y_position": 3, "a": 0}])
    assert [*info] == ["a", "x_position", "y_position"] and "b" not in info
    assert info["a"] == [1, None, 0] and info.get("b") is None
    assert positions(None, info).tolist() == [[2, 3]]
