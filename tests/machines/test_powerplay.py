import json
import shutil
from itertools import count
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from toys import Lock, same

from agog import AgogError
from agog.experiments.powerplay import Maze, held_out_scores
from agog.powerplay import Classifier, Domain, Goals, PowerPlay, Programs

SAMPLES = Path(__file__).parents[1] / "samples"


class Multiples(Domain):
    """The solver is one number, and must be a multiple of each task."""

    def first_solver(self):
        return {"number": 1}

    def ideas(self, solver, tasks):
        return ((2 * np.log2(n), n) for n in count(2))

    def attempt(self, solver, task, clock):
        clock.spend(1)
        return None if solver["number"] % task else 1

    def improve(self, solver, task, idea, tasks, clock):
        return {"number": solver["number"] * task}


class Forgetful(Multiples):
    def improve(self, solver, task, idea, tasks, clock):
        return {"number": task}


class Careless(Forgetful):
    def uses(self, task):
        return ()


def test_only_new_tasks_are_accepted_and_the_simplest_first():
    assert PowerPlay(Multiples()).run(5).tasks == [2, 3, 4, 5, 7]


def test_a_change_that_forgets_is_refused_and_replay_would_tell():
    assert PowerPlay(Forgetful()).run(4).tasks == [2, 4, 8, 16]
    assert PowerPlay(Careless()).run(4).replay() < 4


@pytest.mark.parametrize("domain", [Classifier, Programs, lambda: Goals(Lock(20))])
def test_stored_solvers_confirm_every_acceptance(domain):
    play = PowerPlay(domain()).run(12)
    again = PowerPlay(domain())
    again.restore(play.state())
    assert again.replay() == 12 and same(dict(again.solver), dict(play.solver))


def test_doing_an_old_task_faster_counts():
    play = PowerPlay(Goals(gym.make("FrozenLake8x8-v1"))).run(70)
    faster = [step for step in play.steps if step["before"] is not None]
    assert faster and all(step["after"] < step["before"] for step in faster)
    assert play.replay() == len(play.steps)


def test_invented_tasks_are_better_practice_than_random_ones():
    invented, *random = np.mean([held_out_scores([k], 24, 5000) for k in range(3)], 0)
    assert invented > max(random)


def test_a_finished_world_ends_the_search():
    play = PowerPlay(Goals(Maze(2, np.random.default_rng(0)))).run(10, patience=2000)
    assert len(play.tasks) == 3


def test_a_random_world_is_refused():
    class Restless(Lock):
        def step(self, action):
            return next(ticks) % 7, 0.0, False, False, {}

    ticks = count()
    with pytest.raises(AgogError, match="not deterministic"):
        Goals(Restless())


@pytest.mark.parametrize(
    ("args", "task", "shown"),
    [
        (["classifier"], [0.3, 0.7, 0], "(0.3, 0.7) is 0"),
        (["programs"], ["triple(2) = 6", "triple(5) = 15"], "def f"),
        (["goals", "--env", "toys:Lock-v0"], 2, "reach (2) by"),
    ],
)
def test_users_tasks_are_mixed_in(cli, args, task, shown):
    Path("t.json").write_text(json.dumps([task, *[[0.3, 0.7, 1]] * (args == ["classifier"])]))
    result = json.loads(cli("powerplay", *args, "--tasks", "t.json", "--steps", 4, "--json")[1])
    yours = [step["task"] for step in result["tasks"] if not step["invented"]]
    assert len(yours) == 1 and shown[:10] in yours[0] and result["confirmed_by_replay"] == 4
    assert result["your_tasks_unsolved"] == (args == ["classifier"])  # those two contradict


def test_a_resumed_run_equals_an_unbroken_one(cli):
    cli("powerplay", "classifier", "--steps", 3, "--out", "a")
    resumed = json.loads(cli("powerplay", "--resume", "a", "--steps", 6, "--json")[1])
    unbroken = json.loads(cli("powerplay", "classifier", "--steps", 6, "--json")[1])
    assert resumed["steps"] == 6 and resumed["tasks"] == unbroken["tasks"]


def test_the_budget_ends_a_search_with_a_message(cli):
    status, _, err = cli("powerplay", "--budget", 100, "--out", "a")
    assert status == 0 and "--resume a" in err and Path("a/state.agog").exists()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["goals"], "--env"),
        (["program"], "Did you mean"),
        (["json:loads"], "subclass"),
        (["classifier", "--tasks", "t.json"], "[x, y, 0 or 1]"),
        (["goals", "--env", "toys:Lock-v0", "--tasks", "t.json"], "a goal holds 99"),
    ],
)
def test_mistakes(cli, args, cause):
    Path("t.json").write_text("[99]")
    status, _, err = cli("powerplay", *args)
    assert status == 2 and cause in err and not Path("runs").exists()


def test_the_first_format_opens(cli):
    shutil.unpack_archive(SAMPLES / "powerplay-1.zip", "old")
    result = json.loads(cli("powerplay", "--resume", "old", "--steps", 4, "--json")[1])
    assert result["confirmed_by_replay"] == 4
