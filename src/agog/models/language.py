"""A pretrained causal language model as a compressor of bytes. The design is ours.

Its weights never change. It learns within an item by reading it, and across items through a
byte model that remembers their tokens.
"""

import json
import os
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np

from agog.errors import AgogError, require
from agog.models.base import Model
from agog.models.byte import ByteModel, as_bytes

GLANCE = 24  # tokens in a window too short to learn from: it holds only the sentence so far
MAX_WINDOW = 1024
TOKEN_BYTES = 3
SWITCH = 0.01  # the chance, at each token, that the other predictor takes over
LOWEST = 5, 3  # earlier transformers can run a config's code, in spite of `trust_remote_code`
_STRAY_BYTES = {0xDC00 + byte: byte for byte in range(128, 256)}


def load_language_model(name: str) -> tuple[Any, Any]:
    """Return the tokenizer and network of this name or folder. No code or pickle of theirs runs."""
    transformers = require("transformers", "language")
    if tuple(map(int, transformers.__version__.split(".")[:2])) < LOWEST:
        raise AgogError(
            f"transformers {transformers.__version__} can run code from a model's files. "
            f'Run: pip install "transformers>={LOWEST[0]}.{LOWEST[1]}"'
        )
    # Otherwise a model without safetensors makes transformers ask the Hub to open a pull request.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        _check_weights(transformers, name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        # Many models are stored in 16 bits, which is too coarse for bits, and slow on most CPUs.
        network, loading = transformers.AutoModelForCausalLM.from_pretrained(
            name,
            trust_remote_code=False,
            use_safetensors=True,
            dtype="float32",
            output_loading_info=True,
        )
        # transformers only warns of these three, or says nothing.
        if missing := sorted(loading["missing_keys"]):
            raise ValueError(f"it has no weights for {missing[0]}, so it is not a language model")
        if not set(tokenizer.get_vocab()) - set(tokenizer.all_special_tokens):
            raise ValueError("it has no tokenizer")
        if _reads_ahead(network.eval()):
            raise ValueError("it sees later tokens, as BERT does. Use a causal model, as GPT-2 is")
    except Exception as error:  # transformers raises every kind at a model that it cannot use
        raise AgogError(f"cannot load the language model {name!r}: {error}") from error
    return tokenizer, network


def _check_weights(transformers: Any, name: str) -> None:
    """Even with `use_safetensors`, a config, an index or an adapter can name a pickle to load."""

    def fetched(file: str) -> str | None:
        try:
            return transformers.utils.cached_file(name, file)
        except OSError:
            return None

    whole = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    if fetched("adapter_config.json"):
        raise ValueError("it has an adapter. Merge that into its weights first")
    for config in (whole, whole.get_text_config()):
        if getattr(config, "quantization_config", None):
            raise ValueError("it is quantised. Use the model that it was made from")
        files = [getattr(config, "transformers_weights", None) or "model.safetensors.index.json"]
        if files[0].endswith(".safetensors.index.json"):
            index = fetched(files[0])
            files = json.loads(Path(index).read_bytes())["weight_map"].values() if index else []
        for file in files:
            if not file.endswith(".safetensors"):
                raise ValueError(f"its weights must be safetensors, and {file} may be a pickle")


def _reads_ahead(network: Any) -> bool:
    import torch

    with torch.inference_mode():
        one, other = network(torch.tensor([[5, 6], [5, 7]]), use_cache=False).logits[:, 0]
    return not torch.allclose(one, other, atol=1e-3, rtol=0)


class LanguageModel(Model[Any]):
    """Gives bits for each byte: a token's are shared among its bytes. It has no `distribution`."""

    saved = ("name", "memory")

    def __init__(self, name: str) -> None:
        self.name, self.memory = name, ByteModel()
        self.tokenizer, self.network = load_language_model(name)
        if not self.tokenizer.is_fast:
            raise AgogError(f"{name} has no fast tokenizer, to say where its tokens lie in a text")
        longest = getattr(self.network.config.get_text_config(), "max_position_embeddings", None)
        self.window = min(MAX_WINDOW, longest or MAX_WINDOW)

    def learn(self, data: Any) -> None:
        self.memory.learn(_spelled(self._tokenise(data)[0]))

    def trial(self, data: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each byte's bits with only a glance back, and having read the item so far."""
        tokens, ends = self._tokenise(data)
        before, after = self.memory.trial(_spelled(tokens))
        return self._code(tokens, ends, GLANCE, before), self._code(
            tokens, ends, self.window, after
        )

    def bits(self, data: Any) -> np.ndarray:
        tokens, ends = self._tokenise(data)
        return self._code(tokens, ends, self.window, self.memory.bits(_spelled(tokens)))

    def snapshot(self) -> Self:
        twin = copy(self)
        twin.memory = self.memory.snapshot()
        return twin

    def size_bits(self) -> float:
        return self.memory.size_bits()

    def _tokenise(self, data: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the tokens, and the byte at which each ends."""
        raw = as_bytes(data).tobytes()
        text = raw.decode(errors="surrogateescape")
        found = self.tokenizer(
            text.translate(_STRAY_BYTES),
            add_special_tokens=False,
            split_special_tokens=True,  # "<|endoftext|>" in an item is text like any other
            return_offsets_mapping=True,
            verbose=False,
        )
        widths = [len(letter.encode(errors="surrogateescape")) for letter in text]
        ends = np.cumsum([0, *widths])[[end for _, end in found["offset_mapping"]]]
        ends[-1:] = len(raw)
        return np.array(found["input_ids"], np.int64), ends

    def _code(
        self, tokens: np.ndarray, ends: np.ndarray, window: int, remembered: np.ndarray
    ) -> np.ndarray:
        if not len(tokens):
            return np.zeros(0, np.float32)
        recalled = remembered.reshape(-1, TOKEN_BYTES).sum(1, dtype=np.float64)
        bits = _switching(self._read(tokens, window), recalled)
        stops, groups = np.unique(np.maximum(ends, 1), return_inverse=True)
        lengths = np.diff(stops, prepend=0)  # one letter may take several tokens
        return np.repeat(np.bincount(groups, bits) / lengths, lengths).astype(np.float32)

    def _read(self, tokens: np.ndarray, window: int) -> np.ndarray:
        """Return each token's bits under the network, through windows that overlap by half."""
        import torch

        marks = self.tokenizer.bos_token_id, self.tokenizer.eos_token_id, 0
        first = next(mark for mark in marks if mark is not None)
        text, window = torch.from_numpy(np.append(first, tokens)), min(window, len(tokens))
        starts = [*range(0, len(tokens) - window, max(1, window // 2)), len(tokens) - window]
        nats, done, rows = np.empty(len(tokens)), 0, max(1, 256 // window)
        for at in range(0, len(starts), rows):
            group = starts[at : at + rows]
            batch = torch.stack([text[start : start + window + 1] for start in group])
            with torch.inference_mode():
                outputs = self.network(batch[:, :-1], use_cache=False).logits
                for start, logits, row in zip(group, outputs, batch, strict=True):
                    fresh = done - start
                    nats[done : start + window] = torch.nn.functional.cross_entropy(
                        logits[fresh:].float(), row[1 + fresh :], reduction="none"
                    ).numpy()
                    done = start + window
        return nats / np.log(2)


def _spelled(tokens: np.ndarray) -> np.ndarray:
    return (tokens[:, None] >> 8 * np.arange(TOKEN_BYTES)[::-1]).astype(np.uint8)


def _switching(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the bits of a mixture that follows whichever of two codes has lately been shorter."""
    chances, weight = np.empty(len(first)), 0.5
    for at, (one, other) in enumerate(zip(np.exp2(-first), np.exp2(-second), strict=True)):
        chances[at] = weight * one + (1 - weight) * other
        weight = SWITCH + (1 - 2 * SWITCH) * weight * one / chances[at]
    return -np.log2(chances)
