"""Compiled code runs where the install and the home are read-only."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import agog

LOOP = "from numba import njit\n@njit(cache=True)\ndef answer():\n    return 42\n"


@pytest.mark.parametrize(
    ("temporary", "planted", "first", "cached"),
    [
        (0o1777, None, "sys", True),
        (0o1777, None, "numba", True),
        (0o1777, 0o777, "sys", False),
        (0o777, None, "sys", False),
    ],
)
def test_it_runs_and_caches_only_in_private(tmp_path, temporary, planted, first, cached):
    package, scratch = tmp_path / "agog", tmp_path / "tmp"
    package.mkdir(), scratch.mkdir(), scratch.chmod(temporary)
    (package / "util").mkdir()
    for name in ("__init__.py", "util/code_cache.py"):
        shutil.copy(Path(agog.__file__).parent / name, package / name)
    (package / "loop.py").write_text(LOOP)
    (wall := package / "__pycache__").touch()  # a file stops even root from making a folder
    if planted:
        (folder := scratch / f"agog-numba-{os.getuid()}").mkdir()
        folder.chmod(planted)
    done = subprocess.run(
        [sys.executable, "-c", f"import {first}, agog.loop; print(agog.loop.answer())"],
        cwd=tmp_path,
        env={"HOME": str(wall), "TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "42\n", done.stderr
    assert any(scratch.rglob("*.nbi")) == cached
