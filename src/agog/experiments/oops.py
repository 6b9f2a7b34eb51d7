"""OOPS (2004): 1^n 2^n, the Towers of Hanoi, the time bound, and the gain from an earlier task."""

from copy import deepcopy

from agog.experiments import Outcome, at_least, at_most, reported
from agog.powerplay import Solver, parse_tasks
from agog.powerplay.examples import Example
from agog.powerplay.library import Library
from agog.powerplay.oops import Search
from agog.util.plots import Chart, Series

BUDGET = 2e9
# In each pair the first task helps with the second.
PAIRS = {
    "fourth": """
        square(2) = 4; square(3) = 9; square(7) = 49
        fourth(2) = 16; fourth(3) = 81; fourth(5) = 625""",
    "total_squared": """
        total([]) = 0; total([4]) = 4; total([1, 2, 5]) = 8; total([3, 3, 7, 1]) = 14
        total_squared([]) = 0; total_squared([3]) = 9; total_squared([1, 2, 4]) = 49""",
    "last": """
        reverse([]) = []; reverse([1, 2]) = [2, 1]; reverse([5, 3, 8, 1]) = [1, 8, 3, 5]
        last([4]) = 4; last([7, 2]) = 2; last([5, 3, 8, 6]) = 6; last([9, 1, 3, 8, 4, 7]) = 7""",
}


def run(seed: int = 0, full: bool = False) -> Outcome:
    """The search draws no random numbers, so the seed changes nothing."""
    words = [Example([n], [1] * n + [2] * n) for n in range(1, 7)]
    towers = [Example([n], _optimal_moves(n, 1, 2, 3)) for n in range(1, 7)]
    solver = Solver({"words": words, "hanoi": towers}, "frames")
    changed = 0
    while solver.current is not None:
        frozen = deepcopy(solver.library.programs)
        solver.advance(BUDGET)
        changed += frozen != solver.library.programs[: len(frozen)]
    ratios = [*allowances_over_bound(words), *allowances_over_bound(towers)]
    right_words = sum(solver("words", n) == [1] * n + [2] * n for n in range(1, 31))
    right_towers = sum(moves_the_tower(solver("hanoi", n), n) for n in range(1, 13))
    results = [
        at_least("1^n 2^n: sizes up to 30 solved", right_words, 30, "30"),
        at_least("Hanoi: sizes up to 12 solved", right_towers, 12),
        at_most("the last T, over 4t/P", max(ratios), 1),
        at_most("changes to frozen code", changed, 0),
    ]
    costs = {name: _with_and_without(text, name) for name, text in PAIRS.items()}
    for name, (helped, alone) in costs.items():
        results.append(reported(f"{name}: instructions after the related task", helped))
        bound = " (unsolved)" if alone >= BUDGET else ""
        results.append(at_least(f"{name}: times dearer from scratch{bound}", alone / helped, 10))
    bars = [
        Series(label, list(costs), [cost[side] for cost in costs.values()])
        for side, label in enumerate(("after a related task", "from scratch"))
    ]
    return Outcome(results, [Chart("Reuse", "", "instructions", bars, "bar", log_y=True)])


def allowances_over_bound(examples: list[Example]) -> list[float]:
    """For each program that a search in the frame language freezes, T divided by 4t/P."""
    library, ratios = Library("frames"), []
    search = Search(library, examples)
    while not search.done:
        allowance, solved = search.allowance, search.solved
        search.step(10**6)
        if search.solved > solved:
            inputs = [example.inputs for example in examples[: search.solved]]
            _, steps = library.run(library.programs[-1], *inputs)
            ratios.append(allowance / (4 * steps * 8 ** len(search.latest)))
    return ratios


def moves_the_tower(moves: list[int] | None, disks: int) -> bool:
    """Play the moves, each 10 × source + destination, by the rules."""
    pegs: dict[int, list[int]] = {1: list(range(disks, 0, -1)), 2: [], 3: []}
    for move in moves or ():
        source, target = pegs.get(move // 10), pegs.get(move % 10)
        if not source or target is None or (target and target[-1] < source[-1]):
            return False
        target.append(source.pop())
    return len(pegs[3]) == disks


def _optimal_moves(disks: int, source: int, spare: int, target: int) -> list[int]:
    if disks == 0:
        return []
    before = _optimal_moves(disks - 1, source, target, spare)
    return [*before, 10 * source + target, *_optimal_moves(disks - 1, spare, source, target)]


def _with_and_without(text: str, name: str) -> tuple[int, int]:
    tasks = parse_tasks(text.replace(";", "\n"))
    helped, alone = Solver(tasks).solve(BUDGET), Solver({name: tasks[name]}).solve(BUDGET)
    return helped.spent[name], alone.spent[name]
