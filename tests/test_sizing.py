"""Defaults follow the size of the spaces, and what cannot fit is refused."""

import logging
import subprocess
import sys
from dataclasses import asdict, replace
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import agog
from agog.agents.model_based import through_model
from agog.agents.ppo import agent as ppo
from agog.agents.ppo.digits import Digits
from agog.checkpoint.run_folder import RunFolder
from agog.envs.task import Task
from agog.rewards.wonder.episode_memory import EpisodeMemory
from agog.spaces import Layout
from agog.spaces.components import Components, Shape
from agog.training import disk
from agog.training import run as driver
from agog.training.config import Limits, RunConfig
from agog.util import sizing

TWO, FEW, WIDE = Discrete(2), Box(-1, 1, (4,)), Box(-1, 1, (100_000,))


def picture(*shape):
    return Box(0, 255, shape, np.uint8)


def sized(observations, actions=TWO, kind=ppo.PPO, **chosen):
    layouts = Layout.of_observations(observations), Layout.of_actions(actions)
    return kind.sized(*layouts, kind.Settings(**chosen), chosen)


@pytest.fixture(autouse=True)
def five_gigabytes(monkeypatch):
    monkeypatch.setattr(sizing, "spare_bytes", lambda: 5e9)


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (FEW, TWO),
        (Box(-1, 1, (348,), np.float64), Box(-1, 1, (17,))),
        (picture(4, 84, 84), Discrete(18)),
        (picture(96, 96, 3), Box(-1, 1, (3,))),
        (Discrete(500), Discrete(1000)),
    ],
)
def test_small_spaces_keep_the_usual_defaults(observations, actions):
    assert sized(observations, actions) == ppo.Settings()
    assert sized(observations, actions, num_envs=64) == ppo.Settings(num_envs=64)
    assert agog.Curiosity(observations, actions, 32).learn_every == 4096


@pytest.mark.parametrize(
    ("observations", "actions", "envs", "rollout"),
    [
        (picture(256, 256, 3), TWO, 8, 64),
        (picture(512, 512, 3), TWO, 4, 32),
        (Box(0, 1, (256, 256, 3)), TWO, 4, 32),
        (picture(2160, 3840, 3), TWO, 1, 16),
        (Dict(screen=picture(240, 320, 3), health=FEW), TWO, 8, 64),
        (WIDE, TWO, 4, 32),
        (FEW, Box(-1, 1, (50_000,)), 4, 32),
        (FEW, Discrete(100_000), 32, 128),
    ],
)
def test_large_spaces_get_a_smaller_rollout(observations, actions, envs, rollout):
    settings = sized(observations, actions)
    assert (settings.num_envs, settings.rollout) == (envs, rollout)


def test_the_users_own_sizes_stand_and_the_rest_make_room():
    large = picture(256, 256, 3)
    assert sized(large, num_envs=32).rollout == 16
    assert sized(large, rollout=256).num_envs == 2
    whole = ppo.Settings(num_envs=8, rollout=128)
    assert sized(large, **asdict(whole)) == whole
    assert sized(large, kind=through_model.ThroughModel).num_envs == 1


def test_a_network_narrows_for_a_wide_input():
    assert sized(WIDE).width == 64
    assert sized(Discrete(100_000)) == replace(ppo.Settings(), width=64)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sized(picture(4096, 4096, 3)), "the limit is 32 MiB"),
        (lambda: agog.Curiosity(picture(4096, 4096, 3), TWO), "the limit is 32 MiB"),
        (lambda: sized(picture(512, 512, 3), num_envs=32, rollout=128), "num_envs=32, rollout=128"),
        (lambda: sized(FEW, num_envs=10**7), "num_envs=10000000"),
        (lambda: sized(FEW, width=10**5), "width=100000"),
        (lambda: sized(FEW, kind=through_model.ThroughModel, num_envs=10**7), "Lower num_envs"),
        (lambda: agog.Curiosity(picture(512, 512, 3), TWO, learn_every=4096), "learn_every=4096"),
        (lambda: agog.Curiosity(picture(1024, 1024, 3), TWO, reward="rnd"), "weights"),
        (lambda: agog.Curiosity(WIDE, TWO, reward="compression-progress"), "Lower window"),
        (lambda: sizing.afford_checkpoint([{"a": np.broadcast_to(0.0, 10**8)}] * 3), "7.2 GB"),
        (lambda: agog.Curiosity(Discrete(900_000), TWO), "weights"),
        (lambda: agog.Curiosity(FEW, Discrete(100_000), reward="icm"), "100,000 categories"),
    ],
)
def test_what_cannot_fit_is_refused(build, message):
    with pytest.raises(agog.AgogError, match=message):
        build()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_a_limit_on_the_process_counts():
    code = (
        "import resource; from agog.util.sizing import spare_bytes;"
        "resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2); print(spare_bytes())"
    )
    assert 0 < int(subprocess.check_output([sys.executable, "-c", code])) < 2 * 10**9


def test_an_engine_learns_sooner_from_large_steps():
    assert agog.Curiosity(picture(512, 512, 3), TWO, 4).learn_every == 128


def test_an_episodes_memory_holds_fewer_wide_observations_but_all_that_a_file_has():
    memory, older = (EpisodeMemory(Shape(reals=100_000), 2, 1) for _ in range(2))
    assert memory.capacity == 20
    older.capacity, older.counts[:] = 512, 30
    older.change_stores(lambda store: np.zeros((1, 30, store.shape[2]), store.dtype))
    memory.restore(older.state())
    assert memory.size == 30


def test_digits_spell_every_option_and_no_other():
    digits = Digits(Layout.of_actions(MultiDiscrete([1000, 3])).shape, 100)
    assert digits.shape.sizes == (32, 3, 32)
    spelled = np.indices(digits.shape.sizes, np.int32).reshape(3, -1).T
    read = digits.read(Components(spelled, np.zeros((len(spelled), 0)))).categories
    assert set(map(tuple, read)) == set(np.ndindex(1000, 3))


def test_only_large_images_are_shrunk():
    small = np.arange(16, dtype=np.uint8).reshape(1, 1, 4, 4)
    large = small.repeat(3, 2).repeat(3, 3)
    shrunk = Components(np.zeros((1, 0), np.int32), np.zeros((1, 0)), (small, large)).shrunk(16)
    np.testing.assert_array_equal(shrunk.images, [small, small])
    assert Shape(images=((1, 4, 4), (1, 12, 12))).shrunk(16).images == ((1, 4, 4),) * 2


@pytest.mark.parametrize(
    ("rate", "limits", "said"),
    [(2000, (1e6,), "2.0 GB"), (2000, (np.inf, 3000), "6.0 GB"), (20, (1e6,), None)],
)
def test_a_large_history_is_announced_once(rate, limits, said, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(disk.shutil, "disk_usage", lambda _: SimpleNamespace(free=1e12, total=1e12))
    monkeypatch.setattr(disk, "time", SimpleNamespace(perf_counter=iter(range(1, 9)).__next__))
    watch = disk.DiskWatch(SimpleNamespace(path=tmp_path, checkpoint_bytes=0), *limits)
    with caplog.at_level(logging.WARNING, "agog"):
        for steps in range(1000, 5000, 1000):
            watch.check(steps, rate * steps)
    assert [said in message for message in caplog.messages] == [True] * bool(said)


class Large(gymnasium.Env):
    observation_space, action_space = picture(200, 200, 3), Discrete(5000)

    def reset(self, *, seed=None, options=None):
        return np.zeros((200, 200, 3), np.uint8), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.reset()[0], 0.0, True, False, {}


gymnasium.register("SizingLarge-v0", Large)


def test_a_run_on_large_spaces_is_sized_and_plays(tmp_path):
    driver.train(RunConfig(Task("SizingLarge-v0"), Limits(40)), tmp_path)
    stored = RunFolder(tmp_path).read_settings()["overrides"]
    assert (stored["num_envs"], stored["pixels"], stored["options"]) == (16, 16384, 4096)
    policy, env = agog.load_policy(tmp_path), Large()
    assert max(policy(env.reset()[0]) for _ in range(20)) in range(128, 5000)


def test_a_run_from_before_these_settings_goes_on_with_its_own_network(tmp_path):
    whole = {"num_envs": 1, "width": 8, "pixels": 0, "options": 0}
    driver.train(RunConfig(Task("SizingLarge-v0"), Limits(4), overrides=whole), tmp_path)
    stored = RunFolder(tmp_path).read_settings()
    del stored["overrides"]["pixels"], stored["overrides"]["options"]
    RunFolder(tmp_path).write_settings(stored)
    assert agog.load_policy(tmp_path)(Large().reset()[0]) in Large.action_space
    assert driver.resume(tmp_path, Limits(8))["steps"] >= 8


def test_a_refusal_leaves_no_folder(tmp_path):
    plan = RunConfig(Task("SizingLarge-v0"), overrides={"num_envs": 100_000})
    with pytest.raises(agog.AgogError, match="GB of memory"):
        driver.train(plan, tmp_path / "run")
    assert not (tmp_path / "run").exists()
