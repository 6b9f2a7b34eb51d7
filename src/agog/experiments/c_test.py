"""The C-test (1998): letter series graded by Levin complexity."""

from agog.experiments import Outcome, at_least, near, reported
from agog.iq.series import graded
from agog.iq.subjects import series_test

EXAMPLES = {"adgj": ("m", "9"), "aazcyex": ("g", "12")}


def run(seed: int = 0, full: bool = False) -> Outcome:
    results = []
    for letters, (answer, published) in EXAMPLES.items():
        item = graded(letters)
        right = item is not None and item.answer == answer
        results.append(at_least(f"{letters} goes on with {answer}", right, 1))
        results.append(
            reported(f"{letters}: difficulty", item.difficulty if item else 0, published)
        )
    items = 4000 if full else 600
    scores = series_test(["random", "last-step"], items, seed)
    guessing, stepping = (row["score"] for row in scores.rows())
    results += [
        near("guessing", guessing, round(1 / 26, 4), round(3 * (1.1 / 26 / items) ** 0.5, 3)),
        reported("repeating the last step", stepping),
    ]
    return Outcome(results, [scores.chart()])
