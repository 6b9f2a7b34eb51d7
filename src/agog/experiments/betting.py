"""The betting learner (1997, 2002): its clock, its bets, and curious against plain."""

import numpy as np

from agog.betting import Learner, account, layout
from agog.betting.checks import bet_on_coins, story_example, story_holds, winnings
from agog.betting.modules import shift_probability
from agog.experiments import Outcome, Result, at_least, at_most, between, near, reported
from agog.experiments._curves import median_curve
from agog.util.plots import Chart

SEEDS = 10
COIN_BETS = 20_000


def run(seed: int = 0, full: bool = False) -> Outcome:
    steps = 4 * 10 ** (9 if full else 8)
    results, charts, sound = _mechanics(seed), [], []
    for room, world in ((False, "field"), (True, "room")):
        curves = []
        for curious, name in ((True, "curious"), (False, "plain")):
            grid, rewards = np.linspace(0, steps, 101), []
            for number in range(SEEDS * seed, SEEDS * (seed + 1)):
                learner = Learner(room=room, curious=curious, seed=number)
                rewards.append([_reward_at(learner, int(time)) for time in grid])
                sound.append(story_holds(learner))
            curves.append(median_curve(name, grid, rewards))
            final = np.array(rewards)[:, -1]
            for figure in (np.mean, np.median, np.min, np.max):
                results.append(
                    reported(f"{world}, {name}: {figure.__name__} reward", figure(final))
                )
        charts.append(Chart(f"The {world}: median and quartiles", "time steps", "reward", curves))
    results.append(at_least("runs whose rates rise and columns sum to 1", sum(sound), len(sound)))
    unpaid = Learner(room=True, paid=False, seed=seed)
    unpaid.run(10**8)
    results.append(at_least("changes of lead without reward", int(unpaid["lead_changes"]), 2))
    return Outcome(results, [*charts, account.trajectory(unpaid), account.charts(unpaid)[-1]])


def _reward_at(learner: Learner, time: int) -> float:
    learner.run(time)
    return float(learner["external"])


def _mechanics(seed: int) -> list[Result]:
    fixed = Learner(learning=False, seed=seed)
    fixed.run(10**9)
    offers = fixed["instructions"] / layout.VALUES
    column = np.full(layout.VALUES, 1 / layout.VALUES)
    shift_probability(column, 0, True)
    popped, restored = story_example()
    noise, twins = (bet_on_coins(COIN_BETS, same, seed) for same in (False, True))
    return [
        between("GOAL1 per 1e7 steps, learning off", fixed["goals"][0] / 100, 4, 6, "about 5"),
        reported("steps per instruction, learning off", fixed["time"] / fixed["instructions"]),
        near("uniform modules disagree", fixed["bets"] / offers, 0.4965, 0.002),
        at_most("sum of the modules' winnings", abs(winnings(fixed)), 0),
        near("IncProb: the chosen value", column[0], 0.7125, 1e-12),
        near("IncProb: the others", column[1], 0.0125, 1e-12),
        at_most("IncProb: repeats accepted", shift_probability(column, 0, True), 0),
        near("SSA example: checkpoints popped", popped, 1, 0),
        at_least("SSA example: columns restored exactly", restored, 1),
        near("winnings per bet on two fair coins", noise, 0, round(3 / COIN_BETS**0.5, 3)),
        at_least("winnings per bet on one coin seen twice", twins, 1),
    ]
