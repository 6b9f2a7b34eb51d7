"""The examples are short, and they run."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
MAX_LINES = 30
# Each example, and what it must print.
PRINTS = {
    "job_shop": "makespan: ",
    "own_dqn": "'success': 1.0",
    "transformer_policy": "'solved': True",
    "cnn_encoder": "'steps': 4096",
}


@pytest.mark.parametrize("name", PRINTS)
def test_an_example_is_short_and_runs(name, tmp_path):
    path = EXAMPLES / f"{name}.py"
    assert len(path.read_text("utf-8").splitlines()) <= MAX_LINES
    result = subprocess.run([sys.executable, path], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    assert PRINTS[name] in result.stdout
