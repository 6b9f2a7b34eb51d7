import errno
import resource
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from recorded import assert_same_steps, ragged_steps, real_steps, write, writer
from toys import Counting, random_steps, random_walk

from agog import AgogError, Curiosity, History, Transitions
from agog.history import records

SMALL = spaces.Box(-1, 1, (4,)), spaces.Discrete(3)


def small_blocks(count, seed=0):
    return [ragged_steps(*SMALL, seed=seed + block) for block in range(count)]


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 4))
def test_every_step_reads_back_in_every_bit(tmp_path_factory, seed, time, envs):
    path = tmp_path_factory.mktemp("history")
    blocks = [ragged_steps(time=time, envs=envs, seed=seed + block) for block in range(3)]
    blocks[0].valid[0, 0] = True
    blocks[1].obs["speed"][-1] *= -0.0
    write(writer(path), blocks).close()
    history, expected = History(path), real_steps(blocks)
    assert len(history) == len(expected.reward) and not history.problems
    assert_same_steps(history[:], expected)
    assert_same_steps(history[2:-1:2], expected[2:-1:2])
    picked = np.random.default_rng(seed).integers(len(history), size=7)
    assert_same_steps(history.sample(7, seed), expected[picked])
    assert np.allclose(history.bonus(picked), expected.reward[picked, 0], rtol=1e-3)
    assert_same_steps(real_steps(list(history.blocks())), expected)
    steps = np.concatenate([history.episode_steps(number) for number in range(history.episodes)])
    assert sorted(steps) == list(range(len(history)))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_episodes_come_back_whole_across_chunks(tmp_path, mode):
    makers = [lambda index=index: Counting(index, length=4) for index in range(3)]
    envs = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    layouts = envs.single_observation_space, envs.single_action_space
    write(writer(tmp_path, *layouts), random_walk(envs, time=3, blocks=12)).close()
    history = History(tmp_path)
    for number in range(history.episodes - 3):
        episode = history.episode(number)
        env, age = episode.obs[0, 0, 0], episode.next_obs[:, 0, 2]
        assert age.tolist() == list(range(1, 5 + int(env)))
        assert (episode.obs[..., :2] == episode.obs[0, 0, :2]).all()
        assert episode.first.sum() == 1 and (episode.terminated | episode.truncated)[-1, 0]


def test_an_observation_is_stored_once_and_large_ones_by_the_page(tmp_path, monkeypatch):
    layouts = spaces.Box(0, 255, (64, 64, 3), np.uint8), spaces.Discrete(2)
    steps = random_steps(*layouts, time=200, envs=2, ends=0)
    write(writer(tmp_path, *layouts), [steps]).close()
    assert History(tmp_path).bytes < 1.02 * steps.obs.nbytes
    sizes, decompress = [], records.zstandard.decompress
    monkeypatch.setattr(
        records.zstandard, "decompress", lambda data: sizes.append(len(data)) or decompress(data)
    )
    assert np.array_equal(History(tmp_path)[301].obs[0, 0], steps.obs[150, 1])
    assert sum(sizes) < steps.obs.nbytes / 4


def test_a_file_cut_anywhere_keeps_what_was_committed(tmp_path):
    blocks, history, ends = small_blocks(5), writer(tmp_path / "whole", *SMALL), []
    for block in blocks:
        ends.append(write(history, [block]).segment.path.stat().st_size)
    data = history.segment.path.read_bytes()
    for cut in np.random.default_rng(0).integers(ends[0], ends[-1], size=50):
        folder = tmp_path / str(cut)
        folder.mkdir(exist_ok=True)
        for path in folder.iterdir():
            path.unlink()
        (folder / history.segment.path.name).write_bytes(data[:cut])
        kept = blocks[: np.searchsorted(ends, cut, "right")]
        write(writer(folder, *SMALL, resume=True), blocks[:1]).close()
        assert_same_steps(History(folder)[:], real_steps([*kept, blocks[0]]))


@pytest.mark.parametrize("where", ["head", "pages"])
def test_damage_is_named_and_costs_one_chunk(tmp_path, where):
    blocks = small_blocks(3)
    write(writer(tmp_path, *SMALL), blocks).close()
    chunk = History(tmp_path).chunks[1]
    record, data = chunk.record(), bytearray(chunk.segment.path.read_bytes())
    data[record.offset + 30 if where == "head" else record.end - 20] ^= 1
    chunk.segment.path.write_bytes(data)
    history = History(tmp_path)
    with pytest.raises(AgogError, match="lacks steps" if where == "head" else "damaged"):
        history[:]
    assert_same_steps(history[chunk.start + chunk.steps :], real_steps(blocks[2:]))


def test_a_failed_write_surfaces_and_loses_nothing(tmp_path):
    blocks = small_blocks(3)
    history = write(writer(tmp_path, *SMALL), blocks[:1])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (history.segment.path.stat().st_size + 99, limits[1]))
    try:
        with pytest.raises(OSError, match="steps") as caught:
            write(history, blocks[1:2])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert caught.value.errno == errno.EFBIG
    assert_same_steps(History(tmp_path)[:], real_steps(blocks[:1]))
    write(history, blocks[2:]).close()
    assert_same_steps(History(tmp_path)[:], real_steps(blocks))


def test_used_locked_and_mismatched_folders_are_refused(tmp_path):
    first = write(writer(tmp_path, *SMALL), small_blocks(1))
    with pytest.raises(AgogError, match="already has a writer"):
        writer(tmp_path, *SMALL, resume=True)
    first.close()
    before = {path: path.read_bytes() for path in tmp_path.glob("0*")}
    with pytest.raises(AgogError, match="already holds a history"):
        writer(tmp_path, *SMALL)
    with pytest.raises(AgogError, match="other spaces"):
        writer(tmp_path, resume=True)
    assert {path: path.read_bytes() for path in tmp_path.glob("0*")} == before


def test_a_loaded_engine_supersedes_what_followed_its_save(tmp_path):
    blocks, path = small_blocks(4), tmp_path / "history"
    engine = Curiosity(*SMALL, 3, reward="first-visit", history=path)
    bonus = engine.observe(blocks[0])
    engine.save(tmp_path / "engine")
    with pytest.raises(AgogError):
        engine.observe(Transitions(**{**vars(blocks[1]), "obs": blocks[1].obs * np.nan}))
    engine.score(blocks[3])
    engine.observe(blocks[1])
    del engine  # which closes the history
    engine = Curiosity.load(tmp_path / "engine")
    engine.keep_history(path, resume=True)
    engine.observe(blocks[2])
    engine.history.close()
    history = History(path)
    assert len(history) == engine.transitions
    assert_same_steps(history[:], real_steps([blocks[0], blocks[2]]))
    assert_same_steps(History(path, superseded=True)[:], real_steps(blocks[:3]))
    assert np.allclose(history.bonus(range(blocks[0].valid.sum())), bonus[blocks[0].valid], 1e-3)


def test_the_first_format_still_opens():
    history = History(Path(__file__).parents[1] / "samples" / "history-v1")
    assert history.episode(1).next_obs[:, 0].tolist() == [[1, 0, age] for age in (1, 2, 3, 4)]
