"""Where the agents are, for a report's map. No learner sees this."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agog.envs.noise import is_minigrid_env


def positions(envs: Any, info: Mapping[str, Any]) -> np.ndarray | None:
    """Return [env, 2] positions, if `info` tells them or the worlds are MiniGrid's."""
    worlds = getattr(envs, "envs", ())
    if worlds and is_minigrid_env(worlds[0]):
        return np.array([world.unwrapped.agent_pos for world in worlds], np.float32)
    for keys in (("agent_pos",), ("position",), ("x_position", "y_position")):
        if all(isinstance(info.get(key), np.ndarray) for key in keys):
            places = np.column_stack([info[key] for key in keys])
            if places.shape[1] == 2 and places.dtype.kind in "iuf":
                return places[info.get(f"_{keys[0]}", slice(None))].astype(np.float32)
    return None
