import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from recorded import assert_same_steps, ragged_steps, real_steps, write, writer
from toys import random_steps, random_walk

from agog import AgogError, History, Transitions
from agog.envs.task import Task
from agog.history import segments
from agog.history.compress import archive, columns, compress, decompress
from agog.history.segments import BEGINNING

SAMPLES = Path(__file__).parents[1] / "samples"


def round_trip(folder):
    result = compress(folder / "history", folder / "file")
    decompress(folder / "file", folder / "restored")
    for path in (folder / "history").glob("*.steps"):
        assert (folder / "restored" / path.name).read_bytes() == path.read_bytes()
    assert result["claimed_bits"] == pytest.approx(8 * result["file_bytes"], rel=0.01)
    return result


def record(folder, envs, time, blocks):
    layouts = envs.single_observation_space, envs.single_action_space
    write(writer(folder / "history", *layouts), random_walk(envs, time, blocks)).close()


@pytest.mark.parametrize("seed", range(2))
def test_every_space_and_every_bit_pattern_comes_back(tmp_path, seed):
    blocks = [ragged_steps(time=12, seed=seed + block) for block in range(3)]
    blocks[1].next_obs["speed"][3:, :, :6] = np.nan, np.inf, -np.inf, -0.0, 5e-324, -1.7e308
    blocks[2].action["pick"] = blocks[2].action["pick"].astype(np.int8)
    write(writer(tmp_path / "history"), blocks).close()
    again = writer(tmp_path / "history", resume=True, after=BEGINNING)
    write(again, [ragged_steps(envs=5, seed=9)]).close()
    round_trip(tmp_path)
    assert_same_steps(History(tmp_path / "restored")[:], History(tmp_path / "history")[:])


def test_a_grid_world_takes_a_third_of_the_history(tmp_path):
    record(tmp_path, Task("MiniGrid-DoorKey-8x8-v0").make_vector(4, 0), 250, 4)
    assert round_trip(tmp_path)["file_bytes"] < History(tmp_path / "history").bytes / 3


def test_smooth_reals_shrink_and_noise_does_not(tmp_path):
    record(tmp_path / "cart", gym.make_vec("CartPole-v1", 4, "sync"), 500, 2)
    assert round_trip(tmp_path / "cart")["bits_per_step"] < 0.7 * 4 * 32
    layouts = spaces.Box(0, 255, (16, 16), np.uint8), spaces.Discrete(2)
    write(writer(tmp_path / "history", *layouts), [random_steps(*layouts, 100, ends=0)]).close()
    assert 1 < round_trip(tmp_path)["bits_per_step"] / (8 * 256) < 1.1


def test_a_stack_of_frames_pays_only_for_the_newest(tmp_path):
    layouts = spaces.Box(0, 255, (4, 20, 20), np.uint8), spaces.Discrete(1)
    frames = np.random.default_rng(0).integers(256, size=(404, 1, 20, 20), dtype=np.uint8)
    stacks = np.stack([frames[start : start + 401] for start in range(4)], 2)
    steps = random_steps(*layouts, time=400, envs=1, ends=0)
    steps.obs, steps.next_obs = stacks[:-1], stacks[1:]
    write(writer(tmp_path / "history", *layouts), [steps[:20], steps[20:]]).close()
    assert round_trip(tmp_path)["bits_per_step"] < 1.4 * 8 * 400


def test_damage_and_a_decoder_that_differs_fail_loudly(tmp_path, monkeypatch):
    data = (SAMPLES / "compressed-history-v1.agog").read_bytes()
    for bad in (data[:-3], data[:20] + bytes([data[20] ^ 1]) + data[21:], data[:14], b""):
        (tmp_path / "bad").write_bytes(bad)
        with pytest.raises(AgogError, match=r"damaged|not a compressed"):
            decompress(tmp_path / "bad", tmp_path / "out")
    monkeypatch.setattr(columns, "CLASSES", 1)
    with pytest.raises(AgogError, match="did not decode"):
        decompress(SAMPLES / "compressed-history-v1.agog", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["bad"]


def test_the_first_format_still_decodes(tmp_path):
    """The sample uses every model, and holds a checksum of what it must decode to."""
    assert decompress(SAMPLES / "compressed-history-v1.agog", tmp_path / "out")["steps"] == 120


def faint_pictures(dtype=np.float32):
    """Steps whose pictures differ by less than a byte's level, and overshoot their Box."""
    frames = (np.arange(5 * 256).reshape(5, 1, 16, 16, 1) % 7 / 4096 - 1 / 2048).astype(dtype)
    zeros = np.zeros((4, 1), bool)
    ends = {"terminated": zeros, "truncated": zeros, "valid": ~zeros}
    others = {"action": zeros.astype(np.int64), "reward": zeros.astype(float), **ends}
    return Transitions(obs=frames[:-1], next_obs=frames[1:], **others)


def record_pictures(folder, dtype=np.float32):
    layouts = spaces.Box(0, 1, (16, 16, 1), dtype), spaces.Discrete(2)
    write(writer(folder, *layouts), [faint_pictures(dtype)]).close()


def assert_faint_pictures(folder, dtype=np.float32):
    history = History(folder)
    assert history.observations.parts[0].unrounded
    assert_same_steps(history[:], real_steps([faint_pictures(dtype)]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_pictures_come_back_unrounded(tmp_path, dtype):
    record_pictures(tmp_path / "history", dtype)
    compress(tmp_path / "history", tmp_path / "file")
    decompress(tmp_path / "file", tmp_path / "restored")
    assert_faint_pictures(tmp_path / "restored", dtype)


def test_the_second_formats_still_open(tmp_path):
    assert_faint_pictures(SAMPLES / "history-v2")
    decompress(SAMPLES / "compressed-history-v2.agog", tmp_path / "out")
    assert_faint_pictures(tmp_path / "out")


def test_a_reader_of_the_first_formats_calls_these_newer(tmp_path, monkeypatch):
    record_pictures(tmp_path / "history")
    compress(tmp_path / "history", tmp_path / "file")
    monkeypatch.setattr(archive, "FORMAT", ("compressed history", 1))
    with pytest.raises(AgogError, match="newer agog"):
        decompress(tmp_path / "file", tmp_path / "out")
    monkeypatch.setattr(segments, "FORMAT", ("history", 1))
    with pytest.raises(AgogError, match="newer agog"):
        History(tmp_path / "history")


def test_the_commands_overwrite_nothing_else(cli, tmp_path):
    history = SAMPLES / "history-v1"
    result = json.loads(cli("compress", history, "--out", "a.agog", "--json")[1])
    assert result["file_bytes"] == (tmp_path / "a.agog").stat().st_size and result["raw_bytes"]
    assert cli("compress", history, "--out", "a.agog")[0] == 0
    assert cli("decompress", "a.agog", "--out", "b")[0] == 0
    (tmp_path / "notes").write_text("mine")
    assert "is not a compressed history" in cli("compress", history, "--out", "notes")[2]
    assert "not an empty folder" in cli("decompress", "a.agog", "--out", "b")[2]
    assert "holds no history" in cli("compress", "nowhere")[2]
    assert (tmp_path / "notes").read_text() == "mine"
