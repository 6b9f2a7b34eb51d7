"""A world that is one picture, of which the agent sees only a small patch at a time."""

import os
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageOps

from agog.errors import AgogError
from agog.settings import checked

FOVEA = 24  # pixels across, where a region has room
SMALLEST_FOVEA = 6


class Attention(gym.Env):
    """An action moves the fovea to a region of a grid. There is no reward, and no end.

    The fovea lands at a random spot in the region, as an eye does, so no two looks are quite alike.
    `info["centre"]` is that spot's (x, y) in the picture.

    Args:
        picture: An image file, or uint8 brightnesses, [height, width].
        regions: The grid's rows, and its columns.
    """

    def __init__(self, picture: str | os.PathLike | np.ndarray, regions: int = 6) -> None:
        self.picture = _brightness(picture)
        self.regions = checked("regions", regions, int, low=1, high=64)
        self.region_size = np.array(self.picture.shape) // regions
        side = int(self.region_size.min())
        if side < SMALLEST_FOVEA:
            raise AgogError(
                f"a picture of {self.picture.shape[1]} × {self.picture.shape[0]} pixels is too "
                f"small for {regions} regions across: each needs {SMALLEST_FOVEA} pixels"
            )
        self.fovea = min(FOVEA, side)
        self.stride = max(1, side // (2 * FOVEA))  # skips pixels: averaging would smooth out noise
        self.action_space = gym.spaces.Discrete(regions**2)
        glimpse = gym.spaces.Box(0, 255, (self.fovea, self.fovea, 1), np.uint8)
        self.observation_space = gym.spaces.Dict(
            glimpse=glimpse, region=gym.spaces.Discrete(regions**2)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        return self._look(int(self.np_random.integers(self.regions**2)))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        seen, info = self._look(int(action))
        return seen, 0.0, False, False, info

    def _look(self, region: int) -> tuple[dict[str, Any], dict[str, Any]]:
        reach = self.fovea * self.stride
        corner = self.region_size * divmod(region, self.regions)
        top, left = corner + self.np_random.integers(self.region_size - reach + 1)
        glimpse = self.picture[top : top + reach : self.stride, left : left + reach : self.stride]
        centre = np.array([left, top]) + reach / 2
        return {"glimpse": glimpse[..., None].copy(), "region": region}, {"centre": centre}


def _brightness(picture: str | os.PathLike | np.ndarray) -> np.ndarray:
    if isinstance(picture, np.ndarray):
        if picture.ndim != 2 or picture.dtype != np.uint8:
            raise AgogError(
                f"a picture is uint8 [height, width], not {picture.dtype} {picture.shape}"
            )
        return picture
    try:
        with Image.open(picture) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I;16"):
                return (np.asarray(image) >> 8).astype(np.uint8)
            paper = Image.new("RGBA", image.size, "white")
            return np.asarray(Image.alpha_composite(paper, image.convert("RGBA")).convert("L"))
    except (OSError, Image.DecompressionBombError) as error:
        raise AgogError(f"cannot read the picture {picture}: {error}") from error


gym.register("agog/Attention-v0", f"{__name__}:Attention", max_episode_steps=200)
