"""Three tests that compare agents' intelligence."""

from importlib import import_module
from typing import Any

# Imported on first use, so that worker processes load only what their test needs.
_HOMES = {"universal_test": "universal", "series_test": "subjects", "domain_test": "practical"}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'agog.iq' has no attribute {name!r}")
    return getattr(import_module(f"agog.iq.{_HOMES[name]}"), name)
