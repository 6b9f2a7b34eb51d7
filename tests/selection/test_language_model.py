import json

import numpy as np
import pytest
import torch
from transformers import BertConfig, BertForMaskedLM, GPT2Config, GPT2LMHeadModel, GPT2Model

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


def test_a_special_token_in_an_item_is_plain_text(pretrained):
    mark = pretrained.tokenizer.eos_token
    assert pretrained.tokenizer.eos_token_id not in pretrained._tokenise(f"a {mark} b")[0]


TINY = {"vocab_size": 16, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: BertForMaskedLM(BertConfig(**TINY, initializer_range=1.0)), "sees later tokens"),
        (lambda: GPT2Model(GPT2Config(**TINY, tie_word_embeddings=False)), "no weights for"),
        (lambda: GPT2LMHeadModel(GPT2Config(**TINY)), "tokenizer"),
    ],
)
def test_a_model_that_would_give_wrong_bits_is_refused(pretrained, tmp_path, make, cause):
    torch.manual_seed(0)
    make().save_pretrained(tmp_path)
    if cause != "tokenizer":
        pretrained.tokenizer.save_pretrained(tmp_path)
    with pytest.raises(AgogError, match=f"': .*{cause}"):
        Observer(tmp_path)


def test_a_model_stored_in_16_bits_runs_in_32(pretrained, tmp_path):
    GPT2LMHeadModel(GPT2Config(**TINY)).half().save_pretrained(tmp_path)
    pretrained.tokenizer.save_pretrained(tmp_path)
    assert Observer(tmp_path).model.network.dtype == torch.float32


@pytest.mark.parametrize(
    ("config", "files", "cause"),
    [
        ({"transformers_weights": "adapter_model.bin"}, {}, "may be a pickle"),
        ({}, {"model.safetensors.index.json": "adapter_model.bin"}, "may be a pickle"),
        (
            {"transformers_weights": "a.safetensors.index.json"},
            {"a.safetensors.index.json": "adapter_model.bin"},
            "may be a pickle",
        ),
        ({}, {"adapter_config.json": ""}, "has an adapter"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, {}, "is quantised"),
    ],
)
def test_only_plain_safetensors_are_read(pretrained, tmp_path, monkeypatch, config, files, cause):
    network = GPT2LMHeadModel(GPT2Config(**TINY))
    pretrained.tokenizer.save_pretrained(tmp_path)
    torch.save(network.state_dict(), tmp_path / "adapter_model.bin")
    (tmp_path / "config.json").write_text(json.dumps(network.config.to_dict() | config))
    for name, shard in files.items():
        index = {"metadata": {}, "weight_map": dict.fromkeys(network.state_dict(), shard)}
        (tmp_path / name).write_text(json.dumps(index))
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("a pickle was opened"))
    with pytest.raises(AgogError, match=cause):
        Observer(tmp_path)


def test_safetensors_in_shards_are_read(pretrained, tmp_path):
    GPT2LMHeadModel(GPT2Config(**TINY)).save_pretrained(tmp_path, max_shard_size="10KB")
    pretrained.tokenizer.save_pretrained(tmp_path)
    assert not (tmp_path / "model.safetensors").exists()
    assert Observer(tmp_path).model.network.config.vocab_size == 16


def test_a_transformers_that_can_run_a_models_code_is_refused(monkeypatch):
    monkeypatch.setattr("transformers.__version__", "5.2.0")
    with pytest.raises(AgogError, match=r"transformers>=5\.3"):
        Observer(NAME)
