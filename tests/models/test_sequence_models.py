import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agog import AgogError
from agog.checkpoint import capture
from agog.experiments.chunker import SYMBOLS, accuracies, blocks
from agog.models.chunker import Chunker
from agog.models.context_tree import ContextTree

sequences = st.lists(st.integers(0, 2), max_size=40).map(lambda values: np.array(values, int))


def new_chunker(seed=0):
    return Chunker(3, np.random.default_rng(seed), width=8, rate=0.05)


@pytest.mark.parametrize("make", [lambda: ContextTree(3, depth=3), new_chunker])
@given(known=sequences, data=sequences, cut=st.integers(0, 40))
def test_predictions_are_proper_and_state_joins_the_parts(make, known, data, cut):
    model = make()
    model.learn(known)
    whole = model.distribution(data)[0]
    head, state = model.distribution(data[:cut])
    tail = model.distribution(data[cut:], state)[0]
    assert np.allclose(whole.probabilities.sum(1), 1, atol=1e-5)
    assert np.allclose(whole.probabilities, np.vstack([head.probabilities, tail.probabilities]))
    assert np.allclose(whole.bits(data), model.bits(data))


def test_the_tree_finds_the_order_that_the_data_needs():
    rng = np.random.default_rng(0)
    tune, noise = np.tile([0, 0, 2, 1, 1, 3, 3, 2], 200), rng.integers(4, size=1600)
    deep, shallow, listener = ContextTree(4), ContextTree(4, depth=1), ContextTree(4)
    assert deep.code(tune).sum() < 150 < 1500 < shallow.code(tune).sum()
    assert listener.code(noise).mean() == pytest.approx(2, abs=0.02)
    assert listener.size_bits() < 25 < deep.size_bits()


def test_a_snapshot_and_a_restored_model_keep_their_predictions():
    data = np.tile([0, 1, 2, 2], 50)
    for model, fresh in ((ContextTree(3), ContextTree(3)), (new_chunker(), new_chunker(1))):
        model.learn(data[:20])
        before, snapshot = model.bits(data), model.snapshot()
        fresh.restore(capture(model))
        model.learn(data)
        assert model.bits(data).sum() < before.sum()
        assert np.array_equal(snapshot.bits(data), before)
        assert np.array_equal(fresh.bits(data), before)
        assert fresh.size_bits() == snapshot.size_bits()


@given(sequences)
def test_the_surprises_rebuild_the_stream(tail):
    model, data = new_chunker(), np.append(np.tile([0, 1, 2], 20), tail)
    model.learn(np.tile([0, 1, 2], 500))
    positions, symbols = model.surprises(data)
    assert len(positions) < len(tail) + 10
    assert np.array_equal(model.rebuild(len(data), positions, symbols), data)


def test_only_a_hierarchy_bridges_the_long_lag():
    rng = np.random.default_rng(0)
    assert accuracies(Chunker(SYMBOLS, rng), rng)[-1] >= 0.99
    plain, stream = Chunker(SYMBOLS, rng, levels=1), blocks(5000, rng)
    assert plain.follow(stream).bits(stream)[-1:-4400:-22].mean() > 0.9


@pytest.mark.parametrize("data", [[3], [-1], [0.5], [[0]]])
def test_foreign_symbols_are_refused(data):
    for model in (ContextTree(3), new_chunker()):
        with pytest.raises(AgogError, match="from 0 to 2"):
            model.learn(np.array(data))
