import json
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import check_env
from PIL import Image

from agog.experiments.attention import PATTERN, picture

IMAGE, KINDS = picture(np.random.default_rng(5))


def test_the_environment_keeps_the_contract():
    env = gym.make("agog.envs.attention:agog/Attention-v0", picture=IMAGE).unwrapped
    check_env(env, skip_render_check=True)
    seen, _, _, _, info = env.step(7)
    x, y = info["centre"].astype(int)
    assert 48 < x < 96 and 48 < y < 96
    np.testing.assert_array_equal(seen["glimpse"][..., 0], IMAGE[y - 12 : y + 12, x - 12 : x + 12])


def test_look_plots_a_path_that_favours_patterns(cli):
    Image.fromarray(IMAGE).convert("RGB").save("a.png")
    status, out, _ = cli("look", "a.png", "--json")
    regions = [look["region"] for look in json.loads(out)["gaze"]]
    assert status == 0 and np.mean(KINDS[regions] == PATTERN) > 0.5
    assert "<image" in Path("gaze.svg").read_text()


def test_look_names_what_is_wrong(cli):
    Path("text.png").write_text("not a picture")
    Image.new("L", (20, 20)).save("small.png")
    assert "cannot read the picture" in cli("look", "text.png")[2]
    assert "too small" in cli("look", "small.png")[2]
    assert "overwrite" in cli("look", "small.png", "--out", "small.png")[2]
