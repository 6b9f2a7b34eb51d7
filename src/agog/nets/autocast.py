"""Keeps a caller's autocast away from networks that choose their own precision."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import torch

Method = TypeVar("Method", bound=Callable[..., Any])


def own_precision(method: Method) -> Method:
    """Run a method of an object that has a `device` with autocast off, there and on the CPU."""

    @wraps(method)
    def plain(self: Any, *args: Any, **kwargs: Any) -> Any:
        for kind in ("cpu", self.device.type):
            if torch.is_autocast_enabled(kind):  # asking is much quicker than entering
                with torch.autocast(kind, enabled=False):
                    return plain(self, *args, **kwargs)
        return method(self, *args, **kwargs)

    return cast(Method, plain)
