"""What a worker process runs: a `SerialEnvs`, at the bidding of `WorkerEnvs`."""

import ctypes
import faulthandler
import logging
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Mapping
from contextlib import closing, suppress
from math import prod
from types import SimpleNamespace
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from agog.envs.faults import EnvError, blaming
from agog.envs.masks import KEY, flattened
from agog.envs.serial import SerialEnvs
from agog.errors import AgogError
from agog.transitions import to_numpy

SMALL = 16  # numbers in a value of `info`; agog reads only flags, figures and positions
PLAIN = {type(None), bool, int, float, *(np.dtype(code).type for code in "?bBhHiIlLqQefd")}
PR_SET_PDEATHSIG = 1


def main() -> None:
    # The envs must find nothing to read, and their prints must stay out of the answers.
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # a scheduler signals every process of a job
    faulthandler.enable()
    if hasattr(signal, "SIGUSR1"):
        faulthandler.register(signal.SIGUSR1, all_threads=False)

    def answer(message: Any, dumps: Any = pickle.dumps) -> None:
        answers.write(dumps(message, pickle.HIGHEST_PROTOCOL))
        answers.flush()

    def count(first: gym.Env) -> int:
        spaces = {name: getattr(first, name) for name in ("observation_space", "action_space")}
        answer(SimpleNamespace(**spaces), cloudpickle.dumps)
        return pickle.load(orders)[0]

    with suppress(EOFError, BrokenPipeError):  # the run is over
        (parent, make, specs), start = pickle.load(orders)
        _end_with(parent)
        try:
            with blaming("a worker cannot load the environment"):
                _register(specs)
                make = pickle.loads(make)
            logging.getLogger("agog").disabled = start > 0  # the first gives the notices
            with closing(SerialEnvs(make, count, start)) as envs:
                logging.getLogger("agog").disabled = False
                answer(None)
                while True:
                    method, arguments = pickle.load(orders)
                    *arrays, infos = getattr(envs, method)(**arguments)
                    answer((*arrays, [*map(_portable_info, infos.rows(), envs.envs)]))
        except AgogError as error:
            answer(EnvError(str(error)))
    with suppress(OSError):
        answers.close()


def _end_with(parent: int) -> None:
    """A worker whose env hangs would never see that its pipes have closed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if sys.platform == "linux":  # this works even while compiled code keeps Python's lock
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    elif os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _register(specs: list[bytes]) -> None:
    warnings.filterwarnings("ignore", ".*Overriding environment")  # as a package is imported
    for pickled in specs:
        with suppress(Exception):  # the env may well not need it
            spec = pickle.loads(pickled)
            gym.registry[spec.id] = spec


def _portable_info(info: Mapping, env: gym.Env) -> dict[str, Any]:
    told = {key: _portable(value) for key, value in info.items() if type(key) is str}
    if info.get(KEY) is not None:
        with suppress(Exception):
            if (mask := flattened(info[KEY])).dtype.kind in "biuf":
                told[KEY] = mask
    if (place := vars(env.unwrapped).get("agent_pos")) is not None:  # for a report's map
        told.setdefault("agent_pos", _portable(place))
    return told


def _portable(value: Any) -> Any:
    """A few numbers are sent as they are. Anything else is only named."""
    if type(value) in PLAIN:
        return value
    if type(value) is str:
        return value[:100]
    with suppress(Exception):
        size = len(value) if isinstance(value, list | tuple) else prod(getattr(value, "shape", ()))
        few = isinstance(value, list | tuple | int | float) or hasattr(value, "shape")
        if few and size <= SMALL and (array := to_numpy(value)).dtype.kind in "biuf":
            return array
    return f"<{type(value).__name__}>"
