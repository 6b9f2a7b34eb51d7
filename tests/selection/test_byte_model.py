import argparse
import lzma
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agog.models import byte
from agog.models.byte import ByteModel

PROSE = "".join(topics[name] for name in sorted(topics)).encode()[:200_000]
CODE = Path(argparse.__file__).read_bytes()
texts = st.text("ab \n", max_size=120).map(str.encode) | st.binary(max_size=120)


@pytest.mark.parametrize("text", [PROSE, CODE], ids=["prose", "code"])
def test_it_beats_xz(text):
    assert ByteModel().bits(text).sum() < 0.95 * 8 * len(lzma.compress(text, preset=9))


@given(texts, texts.filter(len), st.integers(0, 120))
def test_its_bits_come_from_true_distributions(past, item, cut):
    model = ByteModel()
    model.learn(past)
    whole, _ = model.distribution(item)
    np.testing.assert_allclose(whole.probabilities.sum(1), 1, atol=1e-4)
    np.testing.assert_allclose(whole.bits(model.outcomes(item)), model.bits(item), atol=1e-4)
    rest, _ = model.distribution(item[cut:], model.distribution(item[:cut])[1])
    np.testing.assert_allclose(rest.probabilities, whole.probabilities[cut:], atol=1e-6)


def test_distributions_stay_true_in_crowded_tables():
    model = ByteModel()
    model.learn(np.random.default_rng(0).bytes(3000) + PROSE[:1000])
    sums = model.distribution(PROSE[:4000])[0].probabilities.sum(1)
    np.testing.assert_allclose(sums, 1, atol=1e-3)


def test_it_never_sees_the_byte_that_it_predicts():
    rng, model = np.random.default_rng(0), ByteModel()
    assert min(model.bits(rng.bytes(128)).mean() for _ in range(3000)) > 7.8


def test_its_tables_follow_from_its_text():
    stepwise, restored = ByteModel(), ByteModel()
    for start in range(0, 40_000, 700):
        stepwise.learn(CODE[start : start + 700])
    restored.restore(stepwise.state())
    np.testing.assert_array_equal(
        stepwise.bits(CODE[35_000:45_000]), restored.bits(CODE[35_000:45_000])
    )
    assert 0.5 * 40_000 < stepwise.size_bits() < 3 * 40_000


def test_a_full_memory_forgets_the_oldest(monkeypatch):
    monkeypatch.setattr(byte, "MAX_BYTES", 1 << 16)
    rng, model = np.random.default_rng(0), ByteModel()
    items = [rng.bytes(5000) for _ in range(30)]
    for item in items:
        model.learn(item)
    assert len(model.memory.text) == 1 << 16
    assert model.bits(items[-3]).mean() < 0.2 and model.bits(items[0]).mean() > 7.8
