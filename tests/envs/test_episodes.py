import numpy as np
import pytest

from agog import AgogError, Transitions
from agog.envs.episodes import Scoreboard


def ending(total, terminated=False):
    flags = {"terminated": np.array([[terminated]]), "truncated": np.array([[not terminated]])}
    return Transitions(obs=None, action=None, next_obs=None, reward=np.array([[total]]), **flags)


def says(success):
    return {"is_success": np.array([success]), "_is_success": np.array([True])}


@pytest.mark.parametrize(
    ("rule", "threshold", "wins", "loses", "named"),
    [
        (None, None, (ending(0.1), {}), (ending(0), {}), "return > 0"),
        (None, -110, (ending(-110), {}), (ending(-111, True), {}), "return >= -110"),
        (None, 5, (ending(0), says(True)), (ending(9), says(False)), "is_success"),
        ("terminated", 5, (ending(0, True), says(False)), (ending(9), {}), "terminated"),
        ("-3", 5, (ending(-3), says(False)), (ending(-4), says(True)), "return >= -3"),
    ],
)
def test_success_follows_the_rule(rule, threshold, wins, loses, named):
    board = Scoreboard(1, rule, threshold)
    assert [board.add(*episode)[0].success for episode in (wins, loses)] == [True, False]
    assert board.rule == named


def test_success_is_reached_only_over_a_hundred_episodes():
    board = Scoreboard(1, None, None)
    for _ in range(100):
        assert not board.reached(0.9)
        board.add(ending(1), {})
    assert board.reached(0.9)


@pytest.mark.parametrize("rule", ["terminal", "nan"])
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(AgogError, match="'terminated' or a return"):
        Scoreboard(1, rule, None)
