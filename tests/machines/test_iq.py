import io
import json
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from machines import iq_agents

from agog import AgogError
from agog.envs.task import Task
from agog.experiments.aiq import coverage
from agog.iq import domain_test, series_test, universal_test
from agog.iq.env import ProgramEnv
from agog.iq.practical import Episode, success_and_variety, task_weights
from agog.iq.sampling import sample
from agog.iq.scores import Scores
from agog.iq.series import generate, graded
from agog.iq.streets import AnyRoute, one_route
from agog.iq.subjects import language_model

STREETS = "agog.iq.streets:Streets-v0"


def plays(program, actions):
    env = ProgramEnv(program)
    env.reset(seed=0)
    return [env.step(action)[:2] for action in actions]


def test_the_reference_machine():
    assert plays(",.+.", [4, 0]) == [(0, 100), (1, -100)]
    assert plays(",,.", [4, 0, 1]) == [(2, 0), (2, 100), (2, -100)]  # the newest action first
    assert plays("+.", [0] * 3) == [(2, 50), (2, 100), (2, -100)]  # the tape lasts, and wraps
    assert plays(",[->+<]>.<", [4]) == [(2, 100)] and plays("[[+]+]..+.", [0, 0]) == [(2, 0)] * 2
    endless = ProgramEnv("+[><]")
    endless.reset()
    assert endless.step(0)[3]


@pytest.mark.parametrize("program", ["[", "][", ",a.", "+" * 1001])
def test_a_bad_program_is_refused(program):
    with pytest.raises(AgogError, match="matching brackets"):
        ProgramEnv(program)


def test_sampled_programs_are_gymnasium_environments():
    check_env(gym.make("agog.iq.env:AIQ-v0", program=3).unwrapped, skip_render_check=True)
    drawn = sample(100, 0)
    assert all("," in program and "." in program for program in drawn.programs)
    assert np.bincount(drawn.strata).tolist() == [20] * 5


def test_learners_beat_chance_and_strata_narrow_the_interval():
    scores = universal_test(["random", "freq", "q", "q-lambda", "curious-q"], 300, 400)
    chance, *learners = scores.rows()
    assert chance["score"] == 0 and all(28 < row["score"] < 52 for row in learners)
    assert learners[0]["half_width"] < 0.8 * Scores({}).half_width(scores.values["freq"])


def test_the_intervals_hold():
    assert 88 <= coverage(0, programs=60, steps=50) < 100


def test_a_users_agent_scores_the_same_in_any_number_of_processes(cli):
    here = universal_test([iq_agents.Greedy], 50, 40).rows()[0]
    names = "machines.iq_agents:Greedy", "machines.iq_agents:Dice"
    status, out, _ = cli("iq", *names, "--steps", 50, "--programs", 40, "--workers", 2, "--json")
    greedy, dice = json.loads(out)
    assert status == 0 and greedy == here | {"agent": names[0]} and greedy["score"] > 20
    assert list(dice) == ["agent", "score", "half_width"] and dice["score"] == 0


def test_the_table_says_what_is_too_close_to_call(cli):
    out = cli("iq", "q", "q-lambda", "random", "--steps", 20, "--programs", 20)[1]
    verdicts = {line.split(" = ")[0]: "too close" in line for line in out.splitlines()[5:]}
    assert sorted(verdicts.values()) == [False, False, True] and not verdicts["q - random"]


@pytest.mark.parametrize(("kind", "cause"), [("Hangs", "no answer"), ("Dies", "died")])
def test_a_lost_agent_stops_the_test(cli, kind, cause):
    name = f"machines.iq_agents:{kind}"
    status, out, err = cli("iq", name, "--programs", 20, "--timeout", 3, "--workers", 1, "--json")
    assert status == 2 and not out
    assert re.search(f"{name} failed in the program '.+', at step 7: .*{cause}", err)


@pytest.mark.parametrize(
    ("kind", "cause"), [("Raises", "KeyError"), ("Illegal", "action 5"), ("Fraction", "action 1.0")]
)
def test_a_faulty_agent_stops_the_test(kind, cause):
    with pytest.raises(AgogError, match=f"{kind} failed in the program '.+', at step 7: .*{cause}"):
        universal_test([getattr(iq_agents, kind)], programs=20)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["frq"], "Did you mean: freq"),
        (["q", "q"], "only once"),
        (["json:loads"], "must be a class"),
        (["q", "--programs", 1], "programs must be"),
        (["q", "--items", 9], "has no --items"),
        (["q", "--test", "series"], "unknown subject"),
        (["nowhere", "--test", "domain"], "not a run folder"),
        (["random", "--test", "domain"], "--env"),
        (["random", "--test", "domain", "--env", STREETS, "--success", "often"], "success must"),
    ],
)
def test_mistakes(cli, args, cause):
    status, _, err = cli("iq", *args)
    assert status == 2 and cause in err


def test_series_are_graded_and_ambiguous_ones_dropped():
    easy, hard = graded("adgj"), graded("aazcyex")
    assert (easy.answer, hard.answer) == ("m", "g") and easy.difficulty < hard.difficulty
    assert graded("an") is None and graded("wxyz").answer == "a"


def test_series_scores():
    scores = series_test(["enumerator", "last-step", "random"], 40)
    best, simple, guess = scores.rows()
    assert best["score"] == pytest.approx(1) and best["half_width"] > 0
    assert guess["score"] < 0.15 < simple["score"] < simple["accuracy"] < 0.7
    with pytest.raises(AgogError, match=r"item 1, '\w+': the answer 'ab' is not one letter"):
        series_test([lambda letters: "ab"], 4)


def test_a_language_model_takes_the_series_test(tmp_path):
    answer = language_model("distilbert/distilgpt2")
    assert [answer(letters) for letters in ("abcdefg", "kkkkkk", "xyxyxyx")] == list("hky")
    (row,) = series_test("hf:distilbert/distilgpt2", 6).rows()
    assert row["accuracy"] == np.mean(
        [answer(item.letters) == item.answer for item in generate(6, 0)]
    )
    with pytest.raises(AgogError, match="cannot load the language model"):
        series_test([f"hf:{tmp_path}"], 4)


def test_a_person_takes_the_series_test(cli, monkeypatch):
    typed = "".join(f"?\n {item.answer.upper()}\n" for item in generate(4, 0))
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    out = cli("iq", "human", "--test", "series", "--items", 4, "--json")[1]
    assert json.loads(out)[0]["accuracy"] == 1 and Path("runs/iq/series.svg").exists()
    assert "the input ended" in cli("iq", "human", "--test", "series")[2]


def test_the_street_grid():
    fixed, varied, walk = domain_test([one_route, AnyRoute], [STREETS], 4, 25).rows()
    assert (fixed["score"], fixed["variety"]) == (0.5, 0) and abs(varied["score"] - 0.75) < 0.02
    assert walk["agent"] == "random" and walk["score"] < 0.01
    with pytest.raises(AgogError, match="Streets-v0, episode 1, at step 1: the action holds 9"):
        domain_test([lambda corner: 9], [STREETS])


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=5), max_size=4))
def test_failures_add_no_variety(flailing):
    won = [Episode([0, 1, 2, 3], True), Episode([0, 2], True)]
    lost = [Episode(actions, False) for actions in flailing]
    assert success_and_variety(won + lost) == (2 / (2 + len(lost)), 0.75)


def test_task_weights():
    tasks = [Task(STREETS), Task("CartPole-v1")]
    assert task_weights(tasks, "declared", [1, 3], 0).tolist() == [0.8, 0.2]
    assert task_weights(tasks, "compressed", [], 0)[0] > 0.8
    assert task_weights(tasks, "entropy", [], 0)[0] < 0.4  # pure disorder counts as simple


def test_a_trained_run_is_scored_in_its_own_task(cli):
    cli("train", "toys:Aim-v0", "--reward", "none", "--steps", 64, "--out", "a")
    status, out, _ = cli("iq", "a", "--test", "domain", "--situations", 3, "--json")
    rows = json.loads(out)
    assert status == 0 and [row["agent"] for row in rows] == ["a", "random"]
    assert rows[0]["score"] == pytest.approx(rows[0]["success"] * (1 + rows[0]["variety"]) / 2)
    assert rows[0]["variety"] > 0
