import re
from pathlib import Path

EXAMPLE = (Path(__file__).parents[2] / "examples" / "plain_ppo.py").read_text()


def test_five_lines_make_a_plain_ppo_reach_the_goal(monkeypatch, capsys):
    def goals(source):
        exec(source, {})
        return sum(map(int, re.findall(r"(\d+) goals", capsys.readouterr().out)))

    monkeypatch.setattr("sys.argv", ["plain_ppo.py", "15"])
    plain, removed = re.subn(r".*  # curiosity\n", "", EXAMPLE)
    assert removed == 5 and goals(EXAMPLE) >= 100 and goals(plain) == 0
