"""Files written by a release must open in every later one."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from toys import Lock

import agog
from agog.training.config import Limits
from agog.training.run import resume


@pytest.fixture(params=[f"run-and-engine-v{version}.zip" for version in (1, 2, 3, 4)])
def sample(request, tmp_path):
    with ZipFile(Path(__file__).parent / "samples" / request.param) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_a_run_plays_and_resumes(sample):
    policy, code = agog.load_policy(sample / "run", greedy=True), Lock(4).code
    assert [policy(place) for place in range(4)] == code.tolist()
    assert resume(sample / "run", Limits(3100))["success"] > 0.9
    assert len(agog.History(sample / "run" / "history")) >= 3100


def test_an_engine_pays_as_it_did(sample):
    with np.load(sample / "next.npz") as stored:
        fields = dict(stored)
    expected = fields.pop("bonus")
    bonus = agog.Curiosity.load(sample / "engine.agog").observe(agog.Transitions(**fields))
    assert expected.std() > 0.1 and np.allclose(bonus, expected, atol=1e-3)
