"""Says what an environment did wrong."""

import contextlib
import importlib
import logging
from collections.abc import Iterator
from pathlib import Path
from traceback import TracebackException
from typing import Any

import gymnasium as gym

from agog.errors import AgogError, MissingExtra

# What an env may raise. Any other BaseException is a signal to the run, and must pass.
RAISED = (Exception, SystemExit)
_GYM = Path(gym.__file__).parent
_PLUMBING = (
    Path(__file__).parents[1],
    *(Path(str(module.__file__)) for module in (contextlib, importlib)),
    *(_GYM / name for name in ("core.py", "wrappers", "envs/registration.py")),
)
# Gymnasium's wrappers meet an env of the old kind before agog can, and fail in these words.
_SIGNS_OF_OLD_GYM = ("values to unpack", "cannot unpack", "unexpected keyword argument 'seed'")
INTERFACE = (
    "In Gymnasium's interface reset(seed=, options=) returns (obs, info), and step returns (obs, "
    "reward, terminated, truncated, info). An env with the old Gym API needs a wrapper"
)


class EnvError(AgogError):
    """An environment raised, or returned what Gymnasium's interface does not allow."""


def blamed(doing: str, error: BaseException, advice: str = "") -> EnvError:
    """Return the error for what was raised while `doing`, with the env's own traceback."""
    report = TracebackException.from_exception(error)
    cause = "".join(report.format_exception_only()).strip()
    own_frames = _strip_plumbing(report)
    if isinstance(error, AgogError) and not own_frames:
        cause = str(error)
    elif not own_frames and any(sign in cause for sign in _SIGNS_OF_OLD_GYM):
        cause += f". {INTERFACE}"
    lines = [f"{doing}: {cause}", advice, "".join(report.format()).rstrip() if own_frames else ""]
    return EnvError("\n".join(filter(None, lines)))


@contextlib.contextmanager
def blaming(doing: str) -> Iterator[None]:
    try:
        yield
    except MissingExtra:
        raise
    except RAISED as error:
        raise blamed(doing, error) from error


def close_quietly(env: Any, name: str) -> None:
    """Close an env. Its work is done by now, so a failure is only a warning."""
    try:
        env.close()
    except RAISED as error:
        logging.getLogger("agog").warning("%s", blamed(f"{name} failed in close", error))


def _strip_plumbing(report: TracebackException | None) -> int:
    """Drop the frames that only lead to the env, causes included. Returns how many are left."""
    if report is None:
        return 0
    report.stack[:] = [
        frame
        for frame in report.stack
        if not frame.filename.startswith("<frozen")
        and not any(map(Path(frame.filename).is_relative_to, _PLUMBING))
    ]
    return len(report.stack) + _strip_plumbing(report.__cause__ or report.__context__)
