import json
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from toys import same

from agog import Curiosity, Transitions, checkpoint
from agog.betting import Learner, account
from agog.betting import layout as op
from agog.betting.checks import bet_on_coins, certain_of, story_example, story_holds, winnings
from agog.betting.modules import shift_probability

SAMPLES = Path(__file__).parents[1] / "samples"


def program(*instructions):
    """A learner that runs these (instruction, arguments...) in turn."""
    blocks = [
        [*words, *[0] * (7 - len(words)), *divmod(9 * (place + 1), 24)]
        for place, words in enumerate(instructions)
    ]
    learner = Learner()
    learner.set_modules(certain_of(*blocks))
    return learner


def execute(learner, count):
    for _ in range(count):
        learner.run(learner["time"] + 1)
    return learner


@pytest.mark.parametrize(
    ("instruction", "result"), [(op.ADD, 530), (op.SUB, 99_530), (op.MUL, 15_000), (op.DIV, 0)]
)
def test_arithmetic(instruction, result):
    sets = (op.INIT, 1, 6, 4, 4), (op.INIT, 20, 20, 4, 5)  # S[100] = 30, S[101] = 500
    learner = execute(program(*sets, (instruction, 4, 4, 4, 5, 4, 6), (op.MOV, 4, 6, 4, 7)), 4)
    assert learner["memory"][100:104].tolist() == [30, 500, result, result]
    assert learner["time"] == 7 + 7 + 9 + 7


def test_inputs_cannot_be_overwritten_and_jumps_land_on_blocks():
    learner = program(
        (op.INIT, 1, 6, 0, 3), (op.JMPL, 0, 3, 0, 4, 9, 9), (op.JMPEQ, 0, 3, 0, 4, 4, 4)
    )
    execute(learner, 3)
    assert not learner["memory"].any() and learner["pointer"] == 99


def test_moving_senses_and_shifts_the_history():
    learner = execute(program((op.SET_DIRECTION, 12), *[(op.MOVE_AGENT,)] * 5), 6)
    assert learner["memory"][:7].tolist() == [2, 50, 50, 24, 0, 0, 0]
    assert learner["memory"][9:46:9].tolist() == [2, 14, 26, 38, 50]


def test_an_instruction_needs_the_twins_consent():
    learner = program((op.GET_LEFT, 4, 4, 0))
    modules = learner["modules"].copy()
    modules[op.LEFT, 0] = 0.5 * np.eye(24)[[op.GET_RIGHT, op.INC_LEFT]].sum(0)
    modules[op.RIGHT, 0] = 0.5 * np.eye(24)[[op.GET_LEFT, op.INC_LEFT]].sum(0)
    learner.set_modules(modules)
    assert execute(learner, 1)["memory"][100] == op.MODULUS


@given(st.integers(0, 1000), st.integers(0, 23), st.booleans())
def test_a_changed_column_is_a_distribution_above_the_floor(seed, value, increase):
    before = 0.015 + 0.64 * np.random.default_rng(seed).dirichlet(np.ones(24))
    after = before.copy()
    if shift_probability(after, value, increase):
        assert after[value] == pytest.approx(0.3 * before[value] + 0.7 * increase)
        assert after.sum() == pytest.approx(1) and after.min() >= 0.004
    else:
        assert np.array_equal(after, before)


def test_the_success_story_example():
    assert story_example() == (1, True)


@pytest.mark.parametrize("room", [False, True])
def test_rates_rise_up_the_stacks(room):
    learner = Learner(room=room, seed=1)
    for until in range(20_000, 4_000_000, 20_000):
        learner.run(until)
        assert story_holds(learner)
    assert learner["checkpoints"].min() > 2 and learner["lead"] and winnings(learner) == 0
    learner.stack["reward"][0, learner["checkpoints"][0]] = -1e9
    assert not story_holds(learner)


def test_only_the_door_leads_into_the_room():
    def strides(room, y):
        learner = program(*[(op.MOVE_AGENT,)] * 20)
        learner.machine["room"], learner.machine["position"] = room, (600, y)
        return execute(learner, 20)["position"][0], learner["external"]

    assert strides(True, 500) == (660, 0) and strides(False, 500) == strides(True, 400) == (840, 0)


def test_noise_earns_nothing():
    assert abs(bet_on_coins(2500, False, 0)) < 0.06 and bet_on_coins(100, True, 0) == 1


def test_learning_finds_the_goal_more_often():
    learners = [Learner(learning=learning) for learning in (True, False)]
    for learner in learners:
        learner.run(60_000_000)
    assert learners[0]["goals"][0] > 3 * learners[1]["goals"][0] > 0


def test_experiments_read_as_programs():
    learner = program((op.INIT, 1, 6, 4, 4), (op.BET, 4, 4, 0, 1))
    modules = learner["modules"].copy()
    modules[op.LEFT, 14] = np.eye(24)[23]
    learner.set_modules(modules)
    assert account.experiments(execute(learner, 2)) == [
        {"program": ["S[100] = 30", "bet S[100] == y"], "bets": 1, "true": 0, "left_won": -1}
    ]


def test_a_resumed_run_equals_an_unbroken_one(cli):
    cli("bet", "--room", "--steps", 1e5, "--out", "a")
    status, out, _ = cli("bet", "--resume", "a", "--steps", 1e6, "--json")
    unbroken = Learner(room=True)
    unbroken.run(10**6)
    assert status == 0 and json.loads(out)["bets"] == unbroken["bets"] > 0
    assert same(checkpoint.load("a/state.agog", "betting", 1)["work"], unbroken.state())


def test_a_users_environment(cli):
    status, out, _ = cli("bet", "toys:Lock-v0", "--steps", 1e5, "--out", "a", "--json")
    assert status == 0 and json.loads(out)["episodes"] > 3 and Path("a/bet.svg").exists()
    assert "never causes an import" in cli("bet", "--resume", "a")[2]
    assert "keeps the seed 0" in cli("bet", "toys:Lock-v0", "--resume", "a", "--seed", 1)[2]
    assert "--resume" in cli("bet", "--out", "a")[2]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["Pendulum-v1"], "Discrete actions"),
        (["toys:Lock-v0", "--room"], "the room"),
        (["--steps", "nan"], "steps"),
        (["--resume", "nowhere"], "nothing to resume"),
    ],
)
def test_mistakes_leave_no_folder(cli, args, cause):
    status, _, err = cli("bet", *args)
    assert status == 2 and cause in err and not list(Path().iterdir())


def test_ctrl_c_saves(spawn, tmp_path):
    process = spawn("bet", "--steps", 1e13, "--out", "a", "--json")
    while not (tmp_path / "a/state.agog").exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    steps = json.loads(process.communicate()[0])["steps"]
    stored = checkpoint.load(tmp_path / "a/state.agog", "betting", 1)
    assert process.returncode == 130 and stored["work"]["machine"]["time"] == steps


def test_the_first_format_opens(cli):
    shutil.unpack_archive(SAMPLES / "betting-1.zip", "old")
    assert json.loads(cli("bet", "--resume", "old", "--steps", 2000, "--json")[1])["steps"] >= 2000


@pytest.mark.parametrize("space", [spaces.MultiDiscrete([8] * 4), spaces.Box(0, 7, (4,))])
def test_the_reward_stops_paying_for_noise_but_pays_for_what_is_new(space):
    rng = np.random.default_rng(0)

    def steps(low, high):
        seen, never = rng.integers(low, high, size=(65, 8, 4)), np.zeros((64, 8), bool)
        ends = {"reward": never * 0.0, "terminated": never, "truncated": never}
        return Transitions(obs=seen[:-1], action=never.astype(int), next_obs=seen[1:], **ends)

    options = {"reward": "betting", "weight": 1, "normalize": False, "learn_every": 512}
    engine = Curiosity(space, spaces.Discrete(2), 8, **options)
    pay = [engine.observe(steps(0, 4)).mean() for _ in range(60)]
    assert pay[-1] < 0.02 * pay[0] and abs(engine.diagnostics["left_won"]) < 0.005
    assert engine.score(steps(6, 8)).mean() > max(5 * pay[-1], 0.01)
