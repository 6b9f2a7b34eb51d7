"""Each diagnosis on a stream made to have that fault, and on one that differs only in not."""

import json

import numpy as np
import pytest
from gymnasium import spaces

from agog import Curiosity, Reward, Transitions
from agog.engine.diagnostics import diagnose
from agog.report import curves
from agog.report.reading import Run

CELLS, ENVS, TIME = 12, 16, 256


class PayForChange(Reward):
    def score(self, steps, memory):
        return (steps.obs.categories != steps.next_obs.categories).mean(-1)


class PayForMoving(Reward):
    def score(self, steps, memory):
        return (steps.obs.categories != steps.next_obs.categories)[..., 0].astype(float)


def walk(rng, places=5000, tv=False, actions=(0, 1, 2), prize=1.0):
    """On a ring: action 0 steps on, 1 steps back, and 2 waits or, with `tv`, changes channel."""
    action = rng.choice(actions, (TIME, ENVS))
    obs = np.zeros((TIME + 1, ENVS, 1 + CELLS), int)
    obs[1:, :, 0] = np.array([1, -1, 0])[action].cumsum(0)
    obs[..., 0] = (obs[..., 0] + rng.integers(places, size=ENVS)) % places
    for time in range(TIME * tv):
        fresh = rng.integers(4, size=(ENVS, CELLS))
        obs[time + 1, :, 1:] = np.where(action[time, :, None] == 2, fresh, obs[time, :, 1:])
    ends = np.zeros((TIME, ENVS), bool)
    ends[-1] = True
    reward = prize * ends * (np.arange(ENVS) % 2)
    flags = {"terminated": ends & False, "truncated": ends}
    return Transitions(obs=obs[:-1], action=action, next_obs=obs[1:], reward=reward, **flags)


def diagnosis(reward=PayForMoving, weight=0.01, prizes=(1,) * 7, places=5000, **world):
    space, rng = spaces.MultiDiscrete([places] + [4] * CELLS), np.random.default_rng(0)
    engine = Curiosity(space, spaces.Discrete(3), ENVS, reward=reward, weight=weight)
    for prize in prizes:
        engine.observe(walk(rng, places, prize=prize, **world))
    assert all(type(value) in (int, float) for value in engine.diagnostics.values())
    return engine.diagnosis


@pytest.mark.parametrize(
    ("fault", "faulty", "sound"),
    [
        ("chasing noise", {"tv": True, "reward": PayForChange}, {"tv": True}),
        ("bonus drowning the task's reward", {"weight": 1.0}, {"weight": 1.0, "prizes": [99] * 7}),
        ("policy collapsed", {"actions": [0]}, {"actions": [0], "prizes": range(1, 8)}),
        ("no reward ever seen", {"prizes": [0] * 7}, {"prizes": [1] + [0] * 6}),
        ("nothing left to learn", {"places": 9, "prizes": [1] * 51}, {"places": 9}),
    ],
)
def test_each_fault_is_found_alone(fault, faulty, sound):
    found = diagnosis(**faulty)
    assert list(found) == [fault] and "Try" in found[fault]
    assert diagnosis(**sound) == {}


def test_a_pay_that_has_ended_chases_nothing():
    class Fading(PayForChange):
        size = 1.0

        def score(self, steps, memory):
            return self.size * super().score(steps, memory)

        def learn(self, steps, memory):
            self.size *= 1e-3
            return {}

    assert diagnosis(Fading, tv=True) == {}


def test_nothing_is_said_too_early():
    assert diagnosis(prizes=[0]) == diagnose({}) == {}


def test_returns_are_added_up_across_blocks():
    engine = Curiosity(*[spaces.Discrete(2)] * 2, 2, reward="none", learn_every=6)
    zeros, ends = np.zeros((12, 2), int), np.zeros((12, 2), bool)
    ends[[4, 9], 0] = ends[10, 1] = True
    spaces_ = {"obs": zeros, "action": zeros, "next_obs": zeros}
    steps = Transitions(**spaces_, reward=zeros + 1.0, terminated=ends, truncated=ends)
    for start in range(0, 12, 3):
        engine.observe(steps[start : start + 3])
    assert engine.diagnostics["recent_episode_return"] == pytest.approx((5 + 5 + 11) / 3)
    assert engine.diagnostics["episode_return"] == (5 + 11) / 2


def test_a_figure_is_the_updates_own_unless_its_name_says_recent():
    space, rng = spaces.MultiDiscrete([5000] + [4] * CELLS), np.random.default_rng(0)
    engine = Curiosity(space, spaces.Discrete(3), ENVS, reward=PayForMoving, weight=1)
    engine.observe(walk(rng, prize=8))
    bonus = engine.observe(walk(rng, actions=[2], prize=0))
    figures = engine.diagnostics
    assert figures["bonus_size"] == pytest.approx(np.abs(bonus).mean())
    for name in ("pay_size", "reward_size", "episode_return", "action_spread"):
        assert figures[name] == 0 < figures[f"recent_{name}"]
    assert figures["top_action_share"] == 1 > figures["recent_top_action_share"]


def test_old_metrics_are_diagnosed_and_charted_as_the_fading_averages_they_are(tmp_path):
    old = {"steps": 9000, "transitions": 9000, "reward_events": 1, "largest_reward": 1}
    old |= {"bonus_size": 5, "reward_size": 0.1, "action_spread": 0.5}
    new = old | {"recent_bonus_size": 0.01}
    for row, is_old in ((old, True), (new, False)):
        (tmp_path / "metrics.jsonl").write_text(json.dumps(row) + "\n")
        run = Run(tmp_path)
        (chart,) = curves.learning(run)
        assert ("fading" in chart.y_label) == bool(run.diagnosis) == is_old
        assert chart.series[0].y.tolist() == [5]


@pytest.mark.parametrize("opens", [True, False])
def test_a_room_that_opens_is_a_discovery(opens):
    space, rng = spaces.MultiDiscrete([200] + [4] * CELLS), np.random.default_rng(0)
    engine = Curiosity(space, spaces.Discrete(3), ENVS)
    for block in range(11):
        steps = walk(rng, places=20)
        if opens and block == 10:
            steps.obs[:, 3, 0] += 100
            steps.next_obs[-1, 3, 0] += 100
        engine.observe(steps)
    assert len(engine.discoveries.found) == opens
    for found in engine.discoveries.found:
        assert found["steps"] == engine.transitions and found["bits"] > TIME
        assert {step % ENVS for step in found["transitions"]} == {3}
