import numpy as np
import pytest

from agog import AgogError, Observer

NAME = "distilbert/distilgpt2"
PLAIN = "The weather was fine, so we walked down to the river and had lunch there."


@pytest.fixture(scope="module")
def pretrained():
    return Observer(NAME).model


def test_it_knows_english_and_learns_by_reading(pretrained):
    observer = Observer(pretrained)
    assert observer.beauty(PLAIN) > 0.4 * Observer().beauty(PLAIN)
    cry = "Zorblax quuxified the glimfrob. "
    assert observer.interestingness(f"{cry}{PLAIN} {cry}") > 40
    assert observer.interestingness(PLAIN) < 5


def test_it_remembers_and_is_saved(pretrained, tmp_path):
    observer = Observer(pretrained.snapshot())
    observer.learn(PLAIN)
    assert observer.beauty(PLAIN) > 0.5 * Observer(pretrained).beauty(PLAIN)
    observer.save(tmp_path / "reader")
    assert Observer.load(tmp_path / "reader").beauty(PLAIN) == observer.beauty(PLAIN)


@pytest.mark.parametrize("item", [b"", b"a", "naïve 🙂 ".encode(), b"\xff\xfe\x00 x\x80"])
def test_every_byte_gets_bits(pretrained, item):
    bits = pretrained.bits(item)
    assert bits.shape == (len(item),) and np.all(bits > 0)


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(AgogError, match="cannot load the language model"):
        Observer(tmp_path)
