"""The fast back end: envpool's MiniGrid, made to look like the reference."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from agog.envs.noise import Noise, make_noise
from agog.envs.noisy_env import MINIGRID_IDLE
from agog.errors import require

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


class MiniGridPool(VectorEnv):
    """A next-step vector environment. It is seeded once, here: envpool ignores later seeds."""

    autoreset_mode = AutoresetMode.NEXT_STEP

    def __init__(self, env_id: str, num_envs: int, seed: int, noise: str | None = None) -> None:
        # One worker: a MiniGrid step is cheaper than waking a second.
        self.pool = require("envpool", "envpool").make_gymnasium(
            env_id, num_envs=num_envs, num_threads=1, seed=seed, **CORRECTIONS.get(env_id, {})
        )
        self.num_envs = num_envs
        # Left to work these out, envpool rebuilds its whole configuration at each step.
        self.addresses = dict.fromkeys(("env_id", "players.env_id"), self.pool.all_env_ids)
        space = self.pool.observation_space
        seen = spaces.Dict(direction=space["direction"], image=space["image"])
        inputs = seen, self.pool.action_space, num_envs
        self.noise = Noise(*inputs) if noise is None else make_noise(noise, *inputs)
        self.noise.rng = np.random.default_rng(seed)
        self.single_observation_space = self.noise.observation_space
        self.single_action_space = self.noise.action_space

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        return self._observe(*self.pool.reset()), {}

    def step(self, actions: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict]:
        actions = self.noise.act(actions)
        actions = np.where(self.noise.idle, MINIGRID_IDLE, actions)
        sent = {"action": actions.astype(np.int32), **self.addresses}
        obs, reward, terminated, truncated, info = self.pool.step(sent)
        if truncated.any():  # at the time limit envpool forgets that the episode also ended
            burnt = (actions == FORWARD) & (self._views[:, 3, 5, 0] == LAVA)
            terminated = terminated | (truncated & ((reward > 0) | burnt))
        told = {"agent_pos": info["agent_pos"].tolist()}
        return self._observe(obs, info), reward, terminated, truncated, told

    def close_extras(self, **kwargs: Any) -> None:
        self.pool.close()

    def _observe(self, obs: dict, info: dict) -> Any:
        self._views = obs["image"]
        seen = {"direction": obs["direction"], "image": obs["image"]}
        return self.noise.observe(seen, info["elapsed_step"] == 0)
