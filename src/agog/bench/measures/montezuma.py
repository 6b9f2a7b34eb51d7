"""Rooms and score in Montezuma's Revenge.

The room is read from the console's RAM, for this count alone. ALE's vector environment hides the
RAM, so the games run on the Gymnasium back end.
"""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, cast

import gymnasium as gym

from agog.bench.measures import Row, Rows
from agog.envs.task import Task
from agog.training.config import Limits, RunConfig
from agog.training.run import train

ROOM = 3  # its address in the RAM


class Rooms(gym.Wrapper):
    """Adds the rooms entered and the best score to `found`, which all the games share."""

    def __init__(self, env: gym.Env, found: Row) -> None:
        super().__init__(env)
        self.found, self.score = found, 0.0

    def reset(self, **options: Any) -> Any:
        self.score = 0.0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        step, game = self.env.step(action), cast(Any, self.unwrapped)
        self.score += float(step[1])
        self.found["rooms"].add(int(game.ale.getRAM()[ROOM]))
        self.found["best"] = max(self.found["best"], self.score)
        return step


def measure(
    reward: Annotated[str, "The intrinsic reward."] = "wonder",
    seed: Annotated[int, "Seeds every random choice."] = 0,
    *,
    steps: Annotated[int, "Stop here."] = 1_000_000,
    device: Annotated[str, "Where networks run."] = "cuda",
) -> Rows:
    def game() -> gym.Env:
        return Rooms(Task("ALE/MontezumaRevenge-v5").make(), found)

    def watch(_: RunConfig, row: Mapping[str, Any]) -> None:
        figures = {key: row[key] for key in ("steps", "seconds", "episodes", "return")}
        rows.append(figures | {"rooms": sorted(found["rooms"]), "best": found["best"]})

    found: Row = {"rooms": set(), "best": 0.0}
    rows: list[Row] = []
    config = RunConfig(
        Task.of(game),
        Limits(steps),
        reward,
        seed=seed,
        threads=2,
        backend="gymnasium",
        device=device,
        history=False,
    )
    with TemporaryDirectory() as scratch:
        train(config, Path(scratch, "run"), watch)
    yield from rows
