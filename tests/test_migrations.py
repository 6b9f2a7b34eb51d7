"""Only an old file may lack what was added since."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from toys import as_version, random_steps, same

from agog import AgogError, Curiosity, checkpoint
from agog.checkpoint.run_folder import RunFolder
from agog.engine.curiosity import FORMAT

SAMPLES = Path(__file__).parent / "samples"
MIXED = spaces.Dict(cell=spaces.Discrete(5), speed=spaces.Box(-1, 1, (2,)))
ACTIONS = spaces.Discrete(3)


def reopened(folder, version, state):
    checkpoint.save(folder / "engine", FORMAT[0], version, as_version(version, state))
    return Curiosity.load(folder / "engine")


def trained(space, **options):
    engine = Curiosity(space, ACTIONS, 2, learn_every=16, **options)
    engine.observe(random_steps(space, ACTIONS, 8, 2))
    return engine.state()


@pytest.mark.parametrize(
    ("options", "place", "part", "last_without"),
    [
        ({}, (), "repeats", 1),
        ({}, (), "changes", 2),
        ({"reward": {"none": 1, "wonder": 1}}, ("parts", 1), "changes", 2),
        ({"reward": "factorial", "inner": "wonder"}, ("form",), "changes", 2),
        ({"reward": "information-gain"}, ("form",), "lately", 1),
        ({"reward": {"compression-progress": 1}}, ("parts", 0, "form"), "lately", 1),
    ],
)
def test_a_part_may_be_missing_only_before_it_existed(tmp_path, options, place, part, last_without):
    state = trained(spaces.Discrete(5), **options)
    reward = state["reward"]
    for key in place:
        reward = reward[key]
    del reward[part]
    assert part in str(reopened(tmp_path, last_without, state).state()["reward"])
    for version in (last_without + 1, FORMAT[1]):
        with pytest.raises(AgogError, match=f"engine is damaged: .*lacks '{part}'"):
            reopened(tmp_path, version, state)


@pytest.mark.parametrize("space", [MIXED, spaces.Box(0, 255, (16, 16, 3), np.uint8)])
def test_the_binned_changes_of_early_version_3_start_afresh(tmp_path, space):
    state = trained(space)
    changes, reals = state["reward"]["changes"], len(state["hasher"]["fineness"])
    assert reopened(tmp_path, 3, state).reward.changes.episodes == changes["episodes"] > 0
    changes["counts"] = np.ones(len(changes["counts"]) + (31 - 2) * reals * 3, np.float32)
    assert reopened(tmp_path, 3, state).reward.changes.episodes == 0
    changes["counts"] = changes["counts"][1:]
    with pytest.raises(AgogError, match=r"damaged: reward\.changes\.counts"):
        reopened(tmp_path, 3, state)


@pytest.mark.parametrize("reward", ["wonder", "etd", "deir"])
def test_an_embedding_that_was_called_a_code_is_found(tmp_path, reward):
    state = trained(MIXED, reward=reward)
    state["reward"]["code"] = embedding = state["reward"].pop("embedding")
    assert same(reopened(tmp_path, 3, state).state()["reward"]["embedding"], embedding)


@pytest.mark.parametrize(("claimed", "opens"), [(1, True), (3, False)])
def test_the_engine_in_a_run_is_migrated_by_the_runs_version(tmp_path, claimed, opens):
    shutil.unpack_archive(SAMPLES / "run-and-engine-v1.zip", tmp_path)
    run = RunFolder(tmp_path / "run")
    state = checkpoint.load(run.checkpoint_path, "run checkpoint", 1)
    state["curiosity"] = as_version(claimed, trained(MIXED))
    del state["curiosity"]["reward"]["changes"]
    checkpoint.save(run.checkpoint_path, "run checkpoint", claimed, state)
    assert ("changes" in run.load()["curiosity"]["reward"]) == opens
