"""The settings of the rivals that train with Stable-Baselines3.

Unlike agog, each has its own for each kind of task. docs/bench.md tells how they were chosen.
"""

from typing import Any

_GRID = {
    "n_envs": 16,
    "n_steps": 128,
    "batch_size": 256,
    "n_epochs": 4,
    "learning_rate": 1e-3,
    "gae_lambda": 0.95,
    "ent_coef": 0.01,
    "width": 64,
    "normalize": False,
    "bonus": "E3B",
    "beta": 0.01,
}
# RL Baselines3 Zoo's for MountainCar-v0.
_OTHER = _GRID | {
    "n_steps": 16,
    "batch_size": 64,
    "learning_rate": 3e-4,
    "gae_lambda": 0.98,
    "ent_coef": 0.0,
    "normalize": True,
    "bonus": "RND",
}
_TUNED_E3B = {"beta": 0.003, "learning_rate": 2e-3}
_RIVALS: dict[str, dict[str, Any]] = {
    "sb3": {"bonus": None},
    "rlexplore": {"repaired": False, "beta": 1.0},
    "rlexplore-repaired": {"repaired": True},
}

NAMES = (*_GRID, "repaired")


def of(rival: str, env: str) -> dict[str, Any]:
    if not env.startswith("MiniGrid-"):
        return _OTHER | _RIVALS[rival]
    return _GRID | _RIVALS[rival] | (_TUNED_E3B if rival == "rlexplore-repaired" else {})
