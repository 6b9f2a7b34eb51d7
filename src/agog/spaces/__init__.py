"""Turns any Gymnasium space into typed components, once, and checks data against it."""

from agog.spaces.layout import Layout
from agog.spaces.minigrid import MINIGRID_CODES, is_minigrid
from agog.spaces.parts import Part, joined_box
from agog.spaces.values import check_finite, numbers

__all__ = [
    "MINIGRID_CODES",
    "Layout",
    "Part",
    "check_finite",
    "is_minigrid",
    "joined_box",
    "numbers",
]
