"""Options that several commands read alike."""

import json
from typing import Annotated, Any

from typer import Option

from agog.errors import AgogError

Success = Annotated[
    str | None, Option(help="What counts as success: 'terminated', or a return to reach.")
]


def assigned(assignments: list[str] | None) -> dict[str, Any] | None:
    """Read each `name=value`, or return None if there are none."""
    values = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not equals:
            raise AgogError(f"--set takes name=value, not {assignment!r}")
        try:
            values[name] = json.loads(text.lower())
        except ValueError:
            values[name] = _number_or_text(text)
    return values or None


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
