"""The practical measure on a street grid: one route, any route, and a random walk."""

from agog.experiments import Outcome, at_most, near
from agog.iq.practical import domain_test
from agog.iq.streets import AnyRoute, one_route, routes


def run(seed: int = 0, full: bool = False) -> Outcome:
    policies = {"one route": one_route, "any route": AnyRoute(seed)}
    scores = domain_test(policies, ["Streets-v0"], 100 if full else 20, repeats=40, seed=seed)
    fixed, varied, walk = (row["score"] for row in scores.rows())
    results = [
        near("one shortest route", fixed, 0.5, 0),
        near("any of the 70 shortest routes", varied, 0.75, 0.005),
        at_most("a random walk", walk, 0.01),
    ]
    return Outcome(results, [routes(name, tasks[0][0]) for name, tasks in scores.episodes.items()])
