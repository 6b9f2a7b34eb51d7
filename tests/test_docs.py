"""The manual is true: its examples run, and what it names exists."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from agog import experiments
from agog.agents import AGENTS
from agog.rewards import REWARDS

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = sorted(ROOT.glob("docs/*.md"))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.stem
)
def test_the_examples_run(page, tmp_path):
    # One interpreter for the page, so that a block can use the names of those before it.
    program = "".join(
        code
        if language == "python"
        else f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)\n"
        for language, code in BLOCK.findall(page.read_text())
    )
    (tmp_path / "page.py").write_text(program)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "OMP_NUM_THREADS": "1"}
    result = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-3000:]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text()))
    for file, heading in links:
        target = page.parent / file if file else page
        assert target.exists() and (not heading or heading in anchors(target)), (file, heading)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES if f"docs/{page.name}" not in readme] == []


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(ROOT / ".ci" / "reference.py"))


def test_the_reference_is_current(reference):
    for page, write in reference["PAGES"].items():
        assert page.read_text("utf-8") == write(), "run: python .ci/reference.py"


def test_commands_that_are_not_run_would_be_understood(reference):
    """Those of the theory's map, and the long ones in `console` blocks."""
    lines = re.findall(r"`agog ([^`]+)`", (ROOT / "docs" / "theory.md").read_text())
    for page in PAGES:
        for block in re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL):
            lines += re.findall(r"^agog (.*)", block.replace("\\\n", ""), re.MULTILINE)
    assert len(lines) > 50
    parsers = dict(reference["parsers"]())
    for line in lines:
        command, *args = shlex.split(line, comments=True)
        given = parsers[command].make_context(command, args).params
        if command == "reproduce":
            assert given["name"] in (None, *experiments.summaries()), line
        if command == "train":
            assert given["agent"] in (None, *AGENTS), line
            assert given["reward"] in (None, *REWARDS) or ":" in given["reward"], line
