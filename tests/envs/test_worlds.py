import gymnasium as gym
import numpy as np
from minigrid.wrappers import RGBImgPartialObsWrapper

from agog.envs.task import Task


def test_the_pixel_view_is_minigrids_own():
    ours = Task("agog/PixelDoorKey-v0").make()
    theirs = RGBImgPartialObsWrapper(gym.make("MiniGrid-DoorKey-8x8-v0"))
    assert np.array_equal(ours.reset(seed=3)[0], theirs.reset(seed=3)[0]["image"])
    for action in np.random.default_rng(0).integers(6, size=600):
        assert np.array_equal(ours.step(action)[0], theirs.step(action)[0]["image"])


def test_only_going_right_every_time_finds_the_treasure():
    def total(slip):
        env = Task("agog/DeepSea-v0", {"size": 6}).make().unwrapped
        env.reset()
        return sum(env.step(env.rightward[row, env.column] ^ (row == slip))[1] for row in range(6))

    assert np.isclose(total(None), 0.99) and all(total(slip) < 0 for slip in range(6))
