import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agog import AgogError
from agog.checkpoint import dumps, loads
from agog.experiments.oops import _optimal_moves, allowances_over_bound, moves_the_tower
from agog.powerplay import Solver, parse_tasks
from agog.powerplay import tokens as t
from agog.powerplay.examples import Example
from agog.powerplay.library import Library, Program
from agog.powerplay.source import as_python

SAMPLES = Path(__file__).parents[1] / "samples"
SQUARE = "square(2) = 4\nsquare(3) = 9\nsquare(7) = 49\n"
FOURTH = "fourth(2) = 16\nfourth(3) = 81\nfourth(5) = 625\n"
TOTAL = "total([]) = 0\ntotal([4]) = 4\ntotal([1, 2, 5]) = 8\ntotal([3, 3, 7, 1]) = 14\n"


def output(words, *inputs):
    outputs, _ = Library().run(Program([*map(t.WORDS.index, words.split())], len(inputs)), inputs)
    return outputs and outputs[0]


@pytest.mark.parametrize(
    ("words", "inputs", "wanted"),
    [
        ("1 base x recur * end", [5], 120),
        ("y base y x % x self end", [12, 18], 6),
        ("x base recur first append end", [[1, 2, 3]], [3, 2, 1]),
        ("x y join 2 cons end", [[7], [8, 9]], [2, 7, 8, 9]),
        ("x y < x y swap - z if end", [1, 5, 9], 4),
        ("x 0 / end", [1], None),
        ("x head end", [[]], None),
        ("x x end", [1], None),
        ("x self end", [1], None),
        ("x dup * dup * end", [10**5], None),
        ("x base recur dup join 1 cons end", [[1] * 40], None),
    ],
)
def test_the_language_and_its_bounds(words, inputs, wanted):
    assert output(words, *inputs) == wanted


@given(st.integers(0, 10**6), st.booleans())
def test_the_printed_python_computes_what_the_machine_does(seed, on_lists):
    rng, library, compared = np.random.default_rng(seed), Library(), 0
    inputs = [[3, -1, 4] if on_lists else 3, 5]
    pushes, others = (
        [t.X, t.Y, t.ONE, t.NIL, t.FIRST],
        [*range(t.DUP, t.BASE), *range(t.ADD, t.SELF)],
    )
    while compared < 4:
        tokens = [int(rng.choice(pushes[:4])), t.BASE]
        tokens += [
            *rng.choice(pushes, 2).tolist(),
            *rng.choice(others, rng.integers(1, 4)).tolist(),
        ]
        program = Program([*tokens, t.END], 2, "f")
        if outputs := library.run(program, inputs)[0]:
            scope = {}
            exec(as_python(library, program, on_lists), scope)
            assert scope["f"](*inputs) == outputs[0]
            compared += 1


def test_an_earlier_task_makes_a_later_one_cheaper():
    helped, alone = (Solver(parse_tasks(text)).solve() for text in (SQUARE + FOURTH, FOURTH))
    assert helped("fourth", 10) == alone("fourth", 10) == 10_000
    assert 10 * helped.spent["fourth"] < alone.spent["fourth"]


def test_hanoi_generalises_within_the_time_bound():
    towers = [Example([n], _optimal_moves(n, 1, 2, 3)) for n in range(1, 4)]
    solver = Solver({"hanoi": towers}, "frames").solve()
    assert moves_the_tower(solver("hanoi", 9), 9) and not moves_the_tower([13, 13], 2)
    assert 0.25 < max(allowances_over_bound(towers)) <= 1


def test_a_boost_favours_the_last_solutions_tokens():
    choices, shares = Solver(parse_tasks(SQUARE)).solve().library.chances(1)
    plain, boosted = (shares[b][choices[b] == t.MUL] for b in (0, 1))
    assert np.allclose(shares.sum(1), 1) and boosted > 4 * plain


def test_a_search_stops_at_its_budget_and_resumes_where_it_was(cli):
    Path("t.txt").write_text(SQUARE + TOTAL)
    status, _, err = cli("solve", "t.txt", "--budget", 1e6, "--out", "a")
    assert status == 1 and "total is not solved" in err and "--resume a" in err
    status, resumed, _ = cli("solve", "t.txt", "--resume", "a", "--json")
    unbroken = json.loads(cli("solve", "t.txt", "--json")[1])["tasks"]
    assert status == 0 and json.loads(resumed)["tasks"] == unbroken
    assert unbroken[0]["python"] == "def square(x):\n    return x * x"


def test_a_contradiction_is_named_and_can_be_mended(cli):
    Path("t.txt").write_text(SQUARE + "f(1) = 2\nf(1) = 3")
    status, out, err = cli("solve", "t.txt", "--out", "a")
    assert status == 1 and "(1) both 2 and 3" in err and "def square" in out
    Path("t.txt").write_text("square(2) = 3\nsquare(5) = 6\nf(1) = 2")
    status, out, _ = cli("solve", "t.txt", "--resume", "a")
    assert status == 0 and "x * x" not in out


def test_files_as_people_save_them(cli):
    Path("t.txt").write_bytes(b"\xef\xbb\xbf# title\r\n\r\n f( 2 ) -> 4  # why\r\nf(3)==6\r\n")
    assert "def f(x)" in cli("solve", "t.txt")[1]


@pytest.mark.parametrize(
    "line",
    ["f(1.5) = 2", "f([[1]]) = 2", "f() = 1", "f(1, 2) = 3", "f 1 2", "end(1) = 1", "f(a) = 1"],
)
def test_a_bad_line_is_named(line):
    with pytest.raises(AgogError, match="line 2"):
        parse_tasks(f"f(0) = 0\n{line}")


def test_a_search_restored_at_any_point_goes_on_the_same():
    tasks = parse_tasks(SQUARE + FOURTH)
    unbroken, broken = Solver(tasks), Solver(tasks)
    while unbroken.current:
        budget = 997 + (unbroken.search.spent if unbroken.search else 0)
        state, broken = loads("s", 1, dumps("s", 1, broken.state())), Solver(tasks)
        broken.restore(state)
        unbroken.advance(budget), broken.advance(budget)
        assert broken.spent == unbroken.spent
    assert broken.library.programs == unbroken.library.programs


@pytest.mark.parametrize("sample", ["solve-1.zip", "solve-1-searching.zip", "solve-2.zip"])
def test_every_format_opens(cli, sample):
    shutil.unpack_archive(SAMPLES / sample, "old")
    Path("t.txt").write_text(SQUARE + FOURTH)
    tasks = json.loads(cli("solve", "t.txt", "--resume", "old", "--json")[1])["tasks"]
    assert "square(square(x))" in tasks[1]["python"]
