"""Whatever a command prints stays text: a terminal obeys none of it, and any encoding takes it."""

import io
import logging
import re
import sys
import traceback
import warnings
from typing import Any, TextIO

# Progress bars begin a write with a carriage return.
CONTROLS = re.compile(r"(?!\A\r)[\x00-\x08\x0b-\x1f\x7f-\x9f]")
PAINTED = re.compile(r"\x1b\[\d+m(.*)\x1b\[0m", re.DOTALL)  # as Gymnasium's warnings are
_format_warning = warnings.formatwarning


def as_text(text: str) -> str:
    """Spell out control characters, as Python does."""
    return CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


class TextOnly:
    """A stream that spells out control characters. Only Rich gets past it, to colour and draw."""

    def __init__(self, stream: TextIO) -> None:
        self.rich_proxied_file = stream  # Rich writes straight to an attribute of this name

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rich_proxied_file, name)

    def write(self, text: str) -> int:
        # While a live display stands in for standard error, all that arrives here is Rich's.
        drawing = getattr(sys.stderr, "rich_proxied_file", None) is self
        self.rich_proxied_file.write(text if drawing else as_text(text))
        return len(text)


class _LogAsText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return as_text(super().format(record))


def _warning_as_text(message: Any, *place: Any, **more: Any) -> str:
    painted = PAINTED.fullmatch(str(message))
    return as_text(_format_warning(painted[1] if painted else message, *place, **more))


def guard_streams() -> None:
    """Guard standard output and error for the rest of this process, its last traceback included."""
    for name in ("stdout", "stderr"):
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
            setattr(sys, name, TextOnly(stream))
    # These two also pass through a live display.
    warnings.formatwarning = _warning_as_text
    if logging.lastResort is not None:
        logging.lastResort.setFormatter(_LogAsText())
    if sys.excepthook is sys.__excepthook__:  # from Python 3.13 on, that one colours
        sys.excepthook = traceback.print_exception
