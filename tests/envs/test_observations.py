"""Observations that are awkward to read are learned from all the same."""

from contextlib import ExitStack
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from strangers import stranger

import agog
from agog.checkpoint.run_folder import RunFolder
from agog.encoders.whitening import WhitenedConvolutions
from agog.envs.noise import KINDS
from agog.envs.task import Task
from agog.nets.input_encoder import Convolutions
from agog.spaces.parts import as_image
from agog.training.building import Run
from agog.training.config import Limits, RunConfig
from agog.training.evaluation import evaluate
from agog.training.process_group import ALONE
from agog.training.run import resume, train

TWO = spaces.Discrete(2)
ODD = spaces.Sequence(TWO)


class Quiz(gym.Env):
    """Pays for naming which of two observations it shows."""

    def __init__(self, seen, actions, made, shows):
        self.observation_space, self.action_space, self.shows = seen, actions, shows

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = int(self.np_random.integers(2))
        return self.shows(self.answer), {}

    def step(self, action):
        return self.shows(self.answer), float(action == self.answer), True, False, {}


def quiz(seen, shows, **options):
    return stranger(seen, TWO, kind=Quiz, shows=shows, **options)[0]


def learned(task, run, shows):
    train(RunConfig(task, Limits(3000), "none", overrides={"rollout": 32}), run)
    policy = agog.load_policy(run, greedy=True)
    return [int(policy(shows(answer))) for answer in (0, 1)] == [0, 1]


def halves(dim, bright, side=16, dtype=np.float32):
    def shows(answer):
        picture = np.full((side, side, 3), dim, dtype)
        picture[:, side // 2 * answer :][:, : side // 2] = bright
        return picture

    return shows


@pytest.mark.parametrize(
    ("high", "dim", "bright", "side"),
    [(255, 0.1, 0.4, 16), (1, 0.5, 0.5001, 32), (1, -0.8, -0.2, 16)],
)
def test_a_faint_picture_is_learned_and_kept_as_seen(tmp_path, high, dim, bright, side):
    shows = halves(dim, bright, side)
    assert learned(quiz(spaces.Box(0, high, (side, side, 3)), shows), tmp_path, shows)
    kept = agog.History(tmp_path / "history")[:8].obs
    assert np.array_equal(np.unique(kept), np.float32([dim, bright]))


def test_networks_leave_a_float_picture_as_it_is():
    pixels = np.full((2, 1, 16, 16), 7, np.float32)
    plain = Convolutions(pixels.shape[1:], 4)
    plain(torch.as_tensor(pixels))
    WhitenedConvolutions(plain, pixels.shape[1:]).adapt(pixels)
    assert (pixels == 7).all()


@pytest.mark.parametrize("reward", ["wonder", "deir"])
def test_a_run_on_float_pictures_can_be_resumed(tmp_path, reward):
    task = quiz(spaces.Box(0, 1, (16, 16, 3)), halves(0.1, 0.4))
    train(RunConfig(task, Limits(300), reward, overrides={"learn_every": 64}), tmp_path)
    assert resume(tmp_path, Limits(400))["steps"] >= 400


@pytest.mark.parametrize(
    "seen",
    [
        spaces.Dict(van=spaces.Dict(at=TWO, route=ODD), name=spaces.Text(3)),
        spaces.Tuple([ODD, spaces.Tuple([spaces.Text(3), TWO, ODD])]),
    ],
)
def test_keys_leave_out_unreadable_parts_at_any_depth(tmp_path, seen):
    def shows(answer):
        route = (0,) * (1 + answer)
        if isinstance(seen, spaces.Dict):
            return {"van": {"at": answer, "route": route}, "name": "abc"}
        return route, ("abc", answer, route)

    keys = ["van.at" if isinstance(seen, spaces.Dict) else "1.1"]
    assert learned(quiz(seen, shows, keys=keys), tmp_path, shows)
    for noise in KINDS:
        task = quiz(seen, shows, keys=keys, noise=noise)
        train(RunConfig(task, Limits(40), history=noise == "static"), tmp_path / noise)


def grid(side):
    image = spaces.Box(0, 255, (side, side, 3), np.uint8)
    return spaces.Dict(image=image, direction=spaces.Discrete(4))


@pytest.mark.parametrize("cells", [[(5, 0, 0), (5, 6, 0)], [(11, 2, 0), (12, 2, 5)]])
def test_new_minigrid_codes_are_learned(tmp_path, cells):
    def shows(answer):
        image = np.full((7, 7, 3), (1, 0, 0), np.uint8)
        image[3, 5] = cells[answer]
        return {"image": image, "direction": 0}

    assert learned(quiz(grid(7), shows), tmp_path, shows)
    layout = agog.load_policy(tmp_path).observations
    assert layout.parts[1].kind == "categories"
    pictures = pytest.importorskip("agog.report.pictures")
    assert pictures.draw(layout, {k: np.array([v]) for k, v in shows(1).items()}, 1).any()


@pytest.mark.parametrize(("side", "kind"), [(20, "image"), (8, "reals")])
def test_a_picture_beside_a_direction_is_not_taken_for_codes(tmp_path, side, kind):
    def shows(answer):
        return {"image": halves(40, 200, side, np.uint8)(answer), "direction": 0}

    assert learned(quiz(grid(side), shows), tmp_path, shows)
    assert agog.load_policy(tmp_path).observations.parts[1].kind == kind


def test_a_run_that_rounded_its_pictures_resumes_so(tmp_path, monkeypatch):
    def rounding(*options):
        return replace(as_image(*options), unrounded=False)

    plan = RunConfig(quiz(spaces.Box(0, 255, (16, 16, 3)), halves(0.1, 0.4)), Limits(40))
    with monkeypatch.context() as patch:
        patch.setattr("agog.spaces.layout.as_image", rounding)
        train(plan, tmp_path)
    with ExitStack() as stack:
        run = Run(plan, stack, ALONE, RunFolder(tmp_path).load())
        assert not run.collector.obs.images[0].any()


def test_widened_actions_are_refused_by_resume_and_eval(tmp_path):
    train(RunConfig(stranger(TWO, spaces.Box(-1, 1, (2,)))[0], Limits(40)), tmp_path)
    stranger(TWO, spaces.Box(-1, 9, (2,)))
    for command in (lambda: resume(tmp_path, Limits(80)), lambda: evaluate(tmp_path, episodes=2)):
        with pytest.raises(agog.AgogError, match=r"other actions.*to 1\.0.*to 9\.0"):
            command()


@pytest.mark.parametrize("name", ["MiniGrid-DoorKey-8x8-v0", "ALE/Pong-v5"])
def test_the_back_ends_of_a_task_have_equal_layouts(name):
    pytest.importorskip("ale_py" if "ALE" in name else "envpool")
    task = Task(name)
    fast, reference = (
        task.layouts(task.make_vector(1, 0, b)) for b in (task.backend(), "gymnasium")
    )
    assert task.backend() != "gymnasium" and fast == reference
