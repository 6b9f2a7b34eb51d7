"""Tasks as users write them: one example a line, such as `add(2, 3) = 5`."""

import ast
import keyword
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from agog.errors import AgogError
from agog.powerplay.tokens import MAX_ARGUMENTS, MAX_NUMBER, WORDS

Value = int | list[int]
EXAMPLE = re.compile(r"([^\W\d]\w*)\s*\(([^()]*)\)\s*(?:==|=>|=|->|→)\s*(.+)")


class Example(NamedTuple):
    inputs: list[Value]
    output: Value


def read_tasks(path: str | os.PathLike) -> dict[str, list[Example]]:
    """Return each task's examples. Tasks come in the order of their first lines."""
    try:
        return parse_tasks(Path(path).read_text("utf-8-sig"))
    except (UnicodeError, AgogError) as error:
        raise AgogError(f"{path}: {error}") from error


def parse_tasks(text: str) -> dict[str, list[Example]]:
    tasks: dict[str, list[Example]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not (line := line.partition("#")[0].strip()):
            continue
        try:
            name, example = _parse_line(line)
            tasks.setdefault(name, []).append(example)
            if len(example.inputs) != len(tasks[name][0].inputs):
                raise AgogError(f"{name} had another number of arguments before")
        except AgogError as error:
            raise AgogError(f"line {number}, {line[:60]!r}: {error}") from error
    if not tasks:
        raise AgogError("there is no example. Write one a line, such as: add(2, 3) = 5")
    return tasks


def contradiction(examples: list[Example]) -> str | None:
    """Describe two examples that give the same inputs different outputs, if there are any."""
    seen: dict[str, Value] = {}
    for inputs, output in examples:
        if (earlier := seen.setdefault(str(inputs), output)) != output:
            return f"its examples give ({str(inputs)[1:-1]}) both {earlier} and {output}"
    return None


def _parse_line(line: str) -> tuple[str, Example]:
    match = EXAMPLE.fullmatch(line)
    if match is None:
        raise AgogError("expected an example, such as add(2, 3) = 5, or a # comment")
    try:
        inputs, output = ast.literal_eval(f"[{match[2]}]"), ast.literal_eval(match[3])
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        inputs, output = [], None
    example = Example([_value(each) for each in inputs], _value(output))
    if not 1 <= len(inputs) <= MAX_ARGUMENTS:
        raise AgogError(f"a task takes 1 to {MAX_ARGUMENTS} arguments")
    if match[1] in WORDS or keyword.iskeyword(match[1]) or not match[1].isidentifier():
        raise AgogError(f"the name {match[1]} is reserved: choose another")
    return match[1], example


def _value(value: Any) -> Value:
    numbers = value if isinstance(value, list) else [value]
    if not all(isinstance(each, int) and abs(each) <= MAX_NUMBER for each in numbers):
        raise AgogError(f"values are whole numbers up to {MAX_NUMBER:.0e}, or flat lists of them")
    return [*map(int, numbers)] if isinstance(value, list) else int(value)
