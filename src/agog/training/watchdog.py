"""Keeps a run's limits when its environment does not answer."""

import faulthandler
import logging
import math
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, cast

from gymnasium.vector import VectorEnv

from agog.envs.faults import EnvError

TICK = 0.5  # seconds, as are the others
GRACE = 3.0  # for a call that outlasts the run's limit, or a Ctrl-C
WARNING, LIMIT = 30.0, 600.0
SLOW = 5  # a call is never late before it takes this many times the longest so far
WAKE = getattr(signal, "SIGURG", None)  # ignored by default, and used by little else


class _Woken(BaseException):
    """Not an Exception, so that the environment does not catch it."""


class Watchdog:
    """Times calls into an environment, from a thread of its own. Use it as a context.

    A call that hangs raises `EnvError`. If it cannot be woken, the process ends.

    Attributes:
        deadline: By `time.perf_counter`.
        hurried: Whether the work has been told to stop.
        last_words: Called with the error before the process is ended.
    """

    def __init__(self, deadline: float = math.inf, hurried: Callable[[], bool] = bool) -> None:
        self.deadline, self.hurried = deadline, hurried
        self.last_words: Callable[[EnvError], str] = str
        self._since: float | None = None
        self._longest, self._warned, self._grace = 0.0, False, GRACE
        self._error: EnvError | None = None
        self._over, self._ending = threading.Event(), threading.Lock()

    def __enter__(self) -> "Watchdog":
        self._caller, self._stack = threading.get_ident(), ExitStack()
        self._wakes = WAKE is not None and threading.current_thread() is threading.main_thread()
        if self._wakes and WAKE is not None:
            self._stack.callback(signal.signal, WAKE, signal.signal(WAKE, self._wake))
        thread = threading.Thread(target=self._watch, daemon=True)
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(self._over.set)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            try:
                self._since = started = time.perf_counter()
                result = function(*args, **kwargs)
            finally:
                with self._ending:  # while the other thread saves, nothing may change
                    self._since = None
        except _Woken:
            raise self._error or EnvError("the environment did not answer") from None
        self._longest = max(self._longest, time.perf_counter() - started)
        return result

    def open(self, make: Callable[[], VectorEnv]) -> VectorEnv:
        """Make a vector environment whose calls are timed. It is closed with this context."""
        self._grace = WARNING  # to start and to stop may well take longer than a step
        envs = self.call(make)
        self._stack.callback(self._close, envs)
        self._longest, self._grace = 0.0, GRACE
        return cast(VectorEnv, _Watched(self, envs))

    def _close(self, envs: VectorEnv) -> None:
        self.hurried, self._grace = lambda: True, GRACE if self._error else WARNING
        try:
            self.call(envs.close)
        except EnvError as error:  # the result is in
            logging.getLogger("agog").warning(f"agog: on closing, {error}")

    def _wake(self, *_: object) -> None:
        if self._since is not None and self._error is not None:
            raise _Woken

    def _watch(self) -> None:
        since, waited = None, 0.0
        while not self._over.wait(TICK):
            self._guard_against_a_held_lock()
            # By ticks and not by the clock, which runs on while a process is suspended.
            before, since = since, self._since
            waited = waited + TICK if since == before else 0.0
            if since is None:
                continue
            overdue = time.perf_counter() > self.deadline or self.hurried()
            if waited >= max(self._grace if overdue else LIMIT, SLOW * self._longest):
                self._give_up(since, self._where(waited))
            elif waited > max(WARNING, SLOW * self._longest) and not self._warned:
                self._warned = True
                logging.getLogger("agog").warning(f"agog: {self._where(waited)}")
        if math.isfinite(self.deadline):
            faulthandler.cancel_dump_traceback_later()

    def _guard_against_a_held_lock(self) -> None:
        """Compiled code that keeps Python's lock stops this thread too, but not faulthandler's."""
        if math.isfinite(self.deadline) and sys.__stderr__ is not None:
            left = max(self.deadline - time.perf_counter(), 0) + max(WARNING, SLOW * self._longest)
            faulthandler.dump_traceback_later(min(left, 1e6), exit=True, file=sys.__stderr__)

    def _give_up(self, since: float, message: str) -> None:
        self._error = EnvError(message)
        if self._wakes and WAKE is not None:
            signal.pthread_kill(self._caller, WAKE)
            self._over.wait(GRACE)
        with self._ending:
            if self._since == since:
                with suppress(Exception):
                    self._error = EnvError(self.last_words(self._error))
                logging.getLogger("agog").error(f"agog: {self._error}")
                os._exit(2)

    def _where(self, waited: float) -> str:
        frames = traceback.extract_stack(sys._current_frames()[self._caller], limit=3)
        place = "".join(frames.format()).rstrip()
        return f"the environment has not answered for {waited:.0f} seconds. It is at:\n{place}"


class _Watched:
    """A vector environment whose calls a watchdog times."""

    def __init__(self, watchdog: Watchdog, envs: VectorEnv) -> None:
        self._watchdog, self._envs = watchdog, envs
        self.num_envs = self._envs.num_envs

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def reset(self, **options: Any) -> Any:
        return self._watchdog.call(self._envs.reset, **options)

    def step(self, actions: Any) -> Any:
        return self._watchdog.call(self._envs.step, actions)
