"""Where the agents are, for a report's map. No learner sees this."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np


def positions(envs: Any, info: Mapping[str, Any]) -> np.ndarray | None:
    """Return [env, 2] positions, if `info` tells them, or the worlds do as MiniGrid's do."""
    for told in (_of_worlds, _of_info):
        with suppress(Exception):  # these names may hold anything, and a map is not worth a run
            places = np.array(told(envs, info), np.float32)
            if places.shape[1:] == (2,) and np.isfinite(places).all():
                return places
    return None


def _of_worlds(envs: Any, _: Mapping[str, Any]) -> list[Any]:
    return [world.unwrapped.agent_pos for world in envs.envs]


def _of_info(_: Any, info: Mapping[str, Any]) -> list[Any]:
    for keys in (("agent_pos",), ("position",), ("x_position", "y_position")):
        if all(key in info for key in keys):
            rows = zip(*(info[key] for key in keys), strict=True)
            return [np.hstack(row) for row in rows if row[0] is not None]
    return []
