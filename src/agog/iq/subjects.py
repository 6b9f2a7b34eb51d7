"""Who takes the series test, and how they are scored."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agog.errors import AgogError, unknown
from agog.iq.scores import Scores, by_name
from agog.iq.series import LETTERS, Item, complexities, generate
from agog.iq.watch import watched
from agog.settings import checked, resolve
from agog.util.plots import Chart, Series

SUBJECTS = ("random", "last-step", "enumerator", "human")
MODEL = "hf:"
LESSON = "Each line is a series of letters.\nb c d e f g h\nm x n x o x p x\nz x v t r p\n"
GROUPS = 6


@dataclass
class SeriesScores(Scores):
    """`values` are right answers, weighted by difficulty."""

    items: Sequence[Item] = ()

    def half_width(self, values: np.ndarray) -> float:
        """Two imagined answers, one each way, keep a clean sweep from looking certain."""
        imagined = np.array([1, -1 if values.min() < 0 else 0])
        return super().half_width(np.append(values, imagined))

    def chart(self) -> Chart:
        difficulty = np.array([item.difficulty for item in self.items])
        groups = np.array_split(np.arange(len(difficulty)), min(GROUPS, len(difficulty) // 2))
        x = [difficulty[group].mean() for group in groups]
        curves = [
            Series(name, x, [(values[group] > 0).mean() for group in groups])
            for name, values in self.values.items()
        ]
        return Chart("Letter series", "difficulty (bits)", "accuracy", curves)


def series_test(
    subjects: Any, items: int = 200, seed: int = 0, timeout: float = 60.0
) -> SeriesScores:
    """Score subjects, from 0 to 1, on the same letter series. Harder items weigh more.

    Args:
        subjects: Built-in names, `hf:MODEL`, `module:function` names, or functions. A function
            takes the letters as one string, such as "adgj", and returns the next.
        items: How many series to ask.
        seed: Seeds the items.
        timeout: The seconds that a subject named `module:function` may take for one item.
    """
    checked("items", items, int, low=4, high=100_000)
    checked("seed", seed, int)
    named = {name: _subject(each, seed) for name, each in by_name(subjects).items()}
    asked = generate(items, seed)
    weights = np.array([item.difficulty for item in asked])
    weights /= weights.mean()

    def place(job: int, *_: int) -> str:
        return f"item {job + 1}, {asked[job].letters!r}"

    values = {
        name: weights * watched(name, subject, _is_right, asked, place, timeout)
        for name, subject in named.items()
    }
    details = {name: {"accuracy": float((each > 0).mean())} for name, each in values.items()}
    return SeriesScores(values, details=details, items=asked)


def _is_right(subject: Callable[[str], Any], item: Item, pulse: Any) -> bool:
    pulse[2] = 0
    answer = subject(item.letters)
    if (letter := _as_letter(answer)) is None:
        raise AgogError(f"the answer {answer!r} is not one letter")
    return letter == item.answer


def _as_letter(answer: Any) -> str | None:
    letter = answer.strip().lower() if isinstance(answer, str) else ""
    return letter if len(letter) == 1 and letter in LETTERS else None


def _subject(subject: Any, seed: int) -> Any:
    if not isinstance(subject, str):
        return subject
    if subject.startswith(MODEL):
        return language_model(subject.removeprefix(MODEL))
    if ":" in subject:
        resolve("agent", subject, {})
        return subject
    if subject not in SUBJECTS:
        raise unknown("subject", subject, [*SUBJECTS, "hf:MODEL", "module:function"])
    rng = np.random.default_rng([seed, 1])
    return {
        "random": lambda letters: LETTERS[rng.integers(26)],
        "last-step": lambda letters: LETTERS[
            (2 * ord(letters[-1]) - ord(letters[-2]) - ord("a")) % 26
        ],
        "enumerator": lambda letters: LETTERS[complexities(letters).argmin()],
        "human": _ask,
    }[subject]


def _ask(letters: str) -> str:
    while True:
        print(f"{', '.join(letters)}, ? ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            raise AgogError("the input ended before the test did")
        if letter := _as_letter(line):
            return letter
        print("Type one letter. After z comes a.", file=sys.stderr)


def language_model(name: str) -> Callable[[str], str]:
    """A Hugging Face causal model, which answers with the letter that it finds likeliest."""
    import torch

    from agog.models.language import load_language_model

    tokenizer, network = load_language_model(name)
    choices = [
        tokenizer(f"a {letter}", add_special_tokens=False).input_ids[-1] for letter in LETTERS
    ]
    if len(set(choices)) < len(LETTERS):
        raise AgogError(f"{name} has no token of its own for each letter")

    def answer(letters: str) -> str:
        # Some tokenizers split the space from the letter, so the prompt is cut from a whole answer.
        whole = tokenizer(LESSON + " ".join(letters + "a"), add_special_tokens=False).input_ids
        first = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
        with torch.inference_mode():
            logits = network(torch.tensor([first + whole[:-1]]), use_cache=False).logits
        return LETTERS[int(logits[0, -1, choices].argmax())]

    return answer
