"""An unknown id names the installed package that registers it."""

import sys

import pytest

from agog import AgogError
from agog.envs.task import Task

REGISTERS = """
import gymnasium as gym
for size in (3, 5):
    gym.register(f"Orchard_{size}-v1", entry_point="nowhere:Orchard")
"""


def test_only_a_likely_package_is_run_and_not_here(tmp_path, monkeypatch):
    ran = f"open({str(tmp_path / 'ran')!r}, 'w')"
    for name, needs, source in (
        ("fruit_gym", "gymnasium>=1", REGISTERS),
        ("other_gym", "gymnasium", f"{ran}  # entry_point 'Meadow-v0'"),
        ("no_gym", "numpy", f"{ran}  # entry_point 'Orchard_3-v1'"),
    ):
        (tmp_path / f"{name}.py").write_text(source)
        (about := tmp_path / f"{name}-1.dist-info").mkdir()
        (about / "METADATA").write_text(f"Name: {name}\nVersion: 1\nRequires-Dist: {needs}\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(AgogError, match=r"Name its package: fruit_gym:Orchard_3-v1$"):
        Task("Orchard_3-v1").make()
    with pytest.raises(AgogError) as refusal:
        Task("Orchard_4-v1").make()
    assert "fruit_gym" not in str(refusal.value)
    assert "fruit_gym" not in sys.modules and not (tmp_path / "ran").exists()
