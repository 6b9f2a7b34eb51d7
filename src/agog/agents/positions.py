"""Where the agents are, for a report's map. No learner sees this."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np


def positions(envs: Any, info: Mapping[str, Any]) -> np.ndarray | None:
    """Return [env, 2] positions, if `info` tells them, or the worlds do as MiniGrid's do."""
    worlds = getattr(envs, "envs", ())
    if worlds and hasattr(worlds[0].unwrapped, "agent_pos"):
        info = {"agent_pos": [world.unwrapped.agent_pos for world in worlds]}
    for keys in (("agent_pos",), ("position",), ("x_position", "y_position")):
        if all(key in info for key in keys):
            told = info.get(f"_{keys[0]}", slice(None))
            with suppress(TypeError, ValueError):  # these names may hold anything
                places = np.column_stack([np.array(list(info[key]), np.float32) for key in keys])
                if places.shape[1:] == (2,):
                    return places[told]
    return None
