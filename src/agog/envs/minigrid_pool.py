"""The fast back end: envpool's MiniGrid, made to look like the reference."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agog.envs.pool import EnvPool, PoolId

# The tasks whose levels and dynamics tests/envs/test_pool.py checks against minigrid. Some fail:
# most MultiRoom levels have no path to the goal.
CHECKED = (
    *(
        f"MiniGrid-{family}{kind}-v0"
        for family, kinds in {
            "Empty-": ("5x5", "6x6", "8x8", "16x16", "Random-5x5", "Random-6x6"),
            "DoorKey-": ("5x5", "6x6", "8x8", "16x16"),
            "KeyCorridor": ("S3R1", "S3R2", "S3R3", "S4R3", "S5R3", "S6R3"),
            "LavaCrossing": ("S9N1", "S9N2", "S9N3", "S11N5"),
            "SimpleCrossing": ("S9N1", "S9N2", "S9N3", "S11N5"),
            "LavaGap": ("S5", "S6", "S7"),
            "DistShift": ("1", "2"),
            "ObstructedMaze-": ("2Dl", "2Dlh"),
            "": ("FourRooms", "LockedRoom", "Unlock", "UnlockPickup", "BlockedUnlockPickup"),
        }.items()
        for kind in kinds
    ),
    *(f"MiniGrid-ObstructedMaze-{kind}-v1" for kind in ("2Dlhb", "1Q", "2Q", "Full")),
)
# By its own default envpool starts the agent in a side room; the reference, in the middle.
CORRECTIONS = {"MiniGrid-ObstructedMaze-Full-v1": {"agent_room": (1, 1)}}
FORWARD, LAVA = 2, 9


class MiniGridPool(EnvPool):
    """One of the CHECKED tasks, as minigrid would play it."""

    def __init__(
        self, env_id: str, num_envs: int, seed: int, noise: str | None = None, threads: int = 1
    ) -> None:
        # By default one thread: a MiniGrid step is cheaper than waking a second.
        pool = PoolId(env_id).make(num_envs, threads, seed, CORRECTIONS.get(env_id, {}))
        super().__init__(pool, seed, lambda _: ("direction", "image"), noise)

    def _play(self, actions: np.ndarray) -> tuple[Any, ...]:
        obs, reward, terminated, truncated, info = super()._play(actions)
        if truncated.any():  # at the time limit envpool forgets that the episode also ended
            burnt = (actions == FORWARD) & (self._views[:, 3, 5, 0] == LAVA)
            terminated = terminated | (truncated & ((reward > 0) | burnt))
        return obs, reward, terminated, truncated, info

    def _info(self, obs: Any, info: dict[str, Any]) -> Mapping[str, list[Any]]:
        self._views = obs["image"]
        return {"agent_pos": info["agent_pos"].tolist()}
