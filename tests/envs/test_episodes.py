import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agog import AgogError
from agog.envs.episodes import EpisodeTracker
from agog.envs.serial import Infos
from agog.envs.success import Episode, SuccessRule


def episode(*rewards, terminated=True, **flags):
    """Each step's reward, whether it terminates or is truncated, and its info."""
    infos = [{k: v[t] for k, v in flags.items() if v[t] is not None} for t in range(len(rewards))]
    ends = [(False, False)] * (len(rewards) - 1) + [(terminated, not terminated)]
    return [(reward, *end, info) for reward, end, info in zip(rewards, ends, infos, strict=True)]


def track(rule, *episodes):
    tracker = EpisodeTracker(rule, 1)
    for *columns, info in (step for each in episodes for step in each):
        tracker.add(*_arrays(columns), Infos([info]))
    return tracker.settled


def _arrays(columns):
    return np.array([float(columns[0])]), *(np.array([flag]) for flag in (*columns[1:], True))


AT_FIRST, AT_LAST, NEVER = (1, 0), (0, 1), (0, 0)


@pytest.mark.parametrize(
    ("chosen", "wins", "loses", "named"),
    [
        (None, episode(0, 0.1), episode(0, 0), "return > 0"),
        (None, episode(-1, -1, 1), episode(-1, -1, -5), "ends on a reward"),
        (
            None,
            episode(0, 0, is_success=AT_LAST),
            episode(9, 9, is_success=AT_FIRST),
            "info['is_success'] at the last step",
        ),
        (
            None,
            episode(0, 0, success=AT_FIRST),
            episode(9, 9, success=(0.5, np.nan)),
            "info['success'] at any step",
        ),
        (None, episode(0, 1, success=("no", [])), episode(0, 0, success="ab"), "return > 0"),
        (
            "info:won",
            episode(0, 0, won=(True, None), is_success=NEVER),
            episode(9, 9, is_success=AT_LAST),
            "info['won'] at any step",
        ),
        (
            "info:won@last",
            episode(0, 0, won=AT_LAST),
            episode(9, 9, won=(1, None)),
            "info['won'] at the last step",
        ),
        ("terminated", episode(0, is_success=[0]), episode(9, terminated=False), "terminated"),
        ("-3", episode(-3, is_success=[0]), episode(-4, is_success=[1]), "return >= -3"),
    ],
)
def test_success_follows_the_rule(chosen, wins, loses, named):
    rule = SuccessRule(chosen)
    assert rule.wins(track(rule, *[wins, loses] * 10)).tolist() == [True, False] * 10
    assert rule.name == named


@pytest.mark.parametrize(
    "episodes",
    [
        [episode(5, 5, 5), episode(5, 5)],  # paid for staying alive
        [episode(-1, -100, -1, -1)],  # the end is the goal
        [episode(-1, -1, 0)],
        [episode(*-np.arange(1, 20), terminated=False)],  # a dense cost
        [episode(0, score) for score in range(1, 9)],  # a score at the end
        [episode(0, -score) for score in range(1, 9)],
        [episode(*[0] * age, age) for age in range(1, 9)],  # paid at death, for its age
    ],
)
def test_a_return_that_is_a_score_tells_no_episodes_apart(episodes):
    rule = SuccessRule()
    assert rule.score(track(rule, *episodes * 16)).success is None and rule.name is None
    with pytest.raises(AgogError, match="--until-return"):
        rule.check()


def test_a_goal_that_every_first_episode_reaches_is_still_a_goal():
    rule, wins = SuccessRule(), [episode(*[0] * age, 1 - age / 20) for age in range(1, 17)]
    assert rule.score(track(rule, *wins, *[episode(0, 0, terminated=False)] * 4)).success == 0.8


def test_a_threshold_is_a_bar_for_the_mean():
    def success(threshold, totals, sparse):
        rule = SuccessRule(None, threshold)
        rule.sparse = sparse
        return rule.score([Episode(total, 1, 0, True) for total in totals]).success

    assert success(8, [3, 7, 9, 13], False) == success(-8, [-3, -7, -9, -13], False) == 1
    assert success(8, [3, 7, 9, 12], False) == 0.75 and success(8, [7.9] * 4, False) == 0
    assert success(0.5, [1, 0, 1, 0], True) == 0.5  # a loss is carried by no win


@given(st.integers(0, 2**32), st.integers(1, 64))
def test_wins_that_end_sooner_do_not_raise_the_rate(seed, envs):
    """At every moment the settled episodes are exactly those that began before some time."""
    rng, tracker, begun = np.random.default_rng(seed), EpisodeTracker(SuccessRule(), envs), []
    won, left, no = np.zeros(envs, bool), np.zeros(envs), np.zeros(envs, bool)
    for _ in range(150):
        for env in np.flatnonzero(left == 0):
            won[env] = rng.random() < 0.8
            left[env] = 2 if won[env] else 60
            begun.append(bool(won[env]))
        left -= 1
        tracker.add(1.0 * won * (left == 0), left == 0, no, ~no, {})
        settled = [each.total > 0 for each in tracker.settled]
        assert settled == begun[: len(settled)] and not 0 < len(settled) < envs
    assert len(settled) >= 2 * envs


@pytest.mark.parametrize("rule", ["terminal", "nan", "info:", "info:won@first"])
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(AgogError, match="info:KEY"):
        SuccessRule(rule)
