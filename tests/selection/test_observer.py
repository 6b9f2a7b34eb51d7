import base64
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest

from agog import AgogError, Observer, experiments
from agog.models.context_tree import ContextTree

TEXT, OTHER = topics["calls"], topics["types"][:6000]


def test_only_new_patterns_are_interesting():
    observer, noise = Observer(), np.random.default_rng(0).bytes(4000)
    assert observer.interestingness(TEXT) > len(TEXT)
    for dull in noise, base64.b64encode(noise), noise.hex(), bytes(4000):
        assert observer.interestingness(dull) < 0.01 * len(dull)
    ugly = observer.beauty(TEXT)
    observer.learn(TEXT)
    assert observer.interestingness(TEXT) < 0.01 * len(TEXT)
    assert observer.beauty(TEXT) > 0.02 * ugly


@pytest.mark.parametrize("make", [lambda: None, lambda: ContextTree(256, 2)])
def test_asking_changes_nothing_and_saving_keeps_everything(make, tmp_path):
    first, second = (np.frombuffer(text.encode(), np.uint8) for text in (TEXT, OTHER))
    observer = Observer(make())
    observer.learn(first)
    observer.save(tmp_path / "before")
    answers = observer.interestingness(second), observer.beauty(second)
    observer.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    loaded = Observer.load(tmp_path / "before", make())
    assert (loaded.interestingness(second), loaded.beauty(second)) == answers
    assert Observer(make()).beauty(second) < answers[1]


def test_a_model_of_your_own_must_be_passed_to_load(tmp_path):
    Observer(ContextTree(4)).save(tmp_path / "own")
    with pytest.raises(AgogError, match="ContextTree"):
        Observer.load(tmp_path / "own")


def test_the_first_format_opens():
    observer = Observer.load(Path(__file__).parents[1] / "samples/observer-v1.agog")
    line = "A pattern pays until it has been learned."
    assert observer.beauty(line) > 0.3 * Observer().beauty(line)


@pytest.mark.parametrize("item", [None, [0.5], [256], [-1], Path("a.txt")])
def test_bad_items_are_refused(item):
    with pytest.raises(AgogError):
        Observer().learn(item)


@pytest.mark.parametrize("name", ["songs", "jokes", "beauty", "attention"])
def test_the_reproductions_meet_their_targets(name):
    assert [r for r in experiments.reproduce(name).results if not r.passed] == []
