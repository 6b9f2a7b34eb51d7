"""Lets long work stop at a point of its own choosing."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def stopping_on_signals(work: Any) -> Iterator[None]:
    """Ctrl-C or SIGTERM sets `work.interrupted`. A second one ends the work at once."""

    def stop(*_: object) -> None:
        if work.interrupted:
            raise KeyboardInterrupt
        work.interrupted = True

    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                handlers.callback(signal.signal, number, signal.signal(number, stop))
        yield
