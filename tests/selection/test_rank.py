import base64
import bisect
import csv
import gzip
import io
import json
import random
import shlex
from pathlib import Path
from pydoc_data.topics import topics

import mido
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agog.selection import items, tables

ROWS = [[str(at), text] for at, text in enumerate(topics["calls"].split("\n\n")[2:12])]
TUNE = [0, 2, 4, 0, 4, 5, 7, 7, 9, 7, 5, 4, 0, -5, 0] * 2 + [4, 2, 0, 7, 11, 12] * 4


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def ranked(cli, *args):
    status, out, err = cli("rank", *args, "--json")
    assert status == 0, err
    return json.loads(out)


def midi(pitches, ticks=480):
    notes = (mido.Message("note_on", note=pitch, time=ticks) for pitch in pitches)
    file = io.BytesIO()
    mido.MidiFile(tracks=[mido.MidiTrack(notes)], ticks_per_beat=ticks).save(file=file)
    return file.getvalue()


def table(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return file.getvalue()


def test_new_structure_ranks_above_copies_constants_and_junk(cli):
    rng = random.Random(0)
    noise, heard = rng.randbytes(6000), topics["types"]
    log = "".join(
        f"12:{at // 60:02}:{at % 60:02} GET /{rng.randrange(99)} 200\n" for at in range(300)
    )
    groups = {
        "learnable": {
            "prose": topics["formatstrings"],
            "code": Path(bisect.__file__).read_bytes(),
            "log": log,
            "table": table([[at, round(rng.gauss(20, 3), 1), "dry"] for at in range(300)]),
            "tune.mid": midi([60 + rng.choice([0, 3]) + n for n in [0, 6] * 3] * 9),
        },
        "known": {
            "copy": heard,
            "windows": "\ufeff" + heard.replace("\n", "\r\n"),
            "edited": heard.replace("integer", "whole number", 9),
            "excerpt": heard[4000:7000],
            "transposed.MID": midi([65 + note for note in TUNE], ticks=96),
            "constant": bytes(5000),
        },
        "noise": {
            "random": noise,
            "gzip": gzip.compress(Path(shlex.__file__).read_bytes()),
            "base64": base64.encodebytes(noise),
            "hex": noise[:300].hex(),
            "spaced": noise.hex(" "),
            "shuffled": "".join(rng.sample(heard[:3000], 3000)),
            "random.mid": midi(rng.choices(range(48, 84), k=400)),
        },
    }
    write({"heard/text": heard, "tune.mid": midi([60 + note for note in TUNE])})
    write(
        {
            f"{verdict}/{name}": body
            for verdict, files in groups.items()
            for name, body in files.items()
        }
    )
    rows = ranked(cli, *groups, "--known", "heard", "--known", "tune.mid")
    assert len(rows) == sum(map(len, groups.values()))
    assert [row for row in rows if row["verdict"] != Path(row["path"]).parent.name] == []
    scores = [row["interestingness"] for row in rows]
    assert scores == sorted(scores, reverse=True) and scores[4] > 0 >= scores[5]


def test_short_rows_are_told_from_junk_with_no_past(cli):
    junk = [[at, base64.b64encode(random.Random(at).randbytes(90)).decode()] for at in range(10)]
    write({"a.csv": table([["id", "text"], *ROWS, *junk])})
    verdicts = {row["row"]: row["verdict"] for row in ranked(cli, "a.csv", "--field", "text")}
    assert verdicts == {row: "learnable" if row <= 10 else "noise" for row in range(1, 21)}


def test_a_playlist_sinks_near_duplicates(cli):
    code = Path(shlex.__file__).read_text()
    write({"a": code, "b": code.replace("token", "word", 5), "c": topics["calls"]})
    assert ranked(cli, "a", "b", "c")[-1]["path"] == "c"
    playlist = ranked(cli, "a", "b", "c", "--playlist")
    assert playlist[1]["path"] == "c" and playlist[2]["verdict"] == "known"


def test_a_long_file_is_read_in_pieces(cli, monkeypatch):
    monkeypatch.setattr(items, "PIECE_BYTES", 1000)
    write({"a": topics["calls"]})
    (row,) = ranked(cli, "a", "--playlist")
    assert (row["bytes"], row["verdict"]) == (len(topics["calls"].encode()), "learnable")
    assert ranked(cli, "a", "--known", "a")[0]["verdict"] == "known"


CLEAN = table([["id", "text"], *ROWS])
LINES = [json.dumps({"id": int(at), "text": text}) for at, text in ROWS]
SAVED = {
    "semicolons.csv": table([["id", "text"], *ROWS], delimiter=";"),
    "tabs.TSV": table([["ID", " Text "], *ROWS], delimiter="\t"),
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "gaps.csv": table([[], ["id", "text"], ["", ""], *ROWS[:4], [], *ROWS[4:], ["", ""]]),
    "title.csv": "Notes, as exported\n\n" + table([["id", "text"], *ROWS], delimiter=";"),
    "padded.csv": table([["My notes", "", ""], ["id", "text", ""], *([*r, ""] for r in ROWS)]),
    "hint.csv": "sep=;\n" + table([["id", "text"], *ROWS], delimiter=";"),
    "clean.jsonl": "\n".join(LINES),
    "windows.jsonl": "\ufeffMy notes\r\n\r\n" + "\r\n\r\n".join(LINES) + "\r\n",
}


@pytest.mark.parametrize("options", [(), ("--field", "text"), ("--whole",)])
@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them_rank_the_same(cli, name, options):
    write({"clean.csv": CLEAN, name: SAVED[name]})
    clean, saved = (
        [{**row, "path": None} for row in ranked(cli, file, *options)]
        for file in ("clean.csv", name)
    )
    assert clean == saved and len(clean) == (1 if "--whole" in options else len(ROWS))


@given(
    st.lists(
        st.text('ab ,;"\n|', min_size=1).map(lambda text: f"x{text}x"), min_size=1, max_size=8
    ),
    st.sampled_from(",;\t"),
    st.integers(0, 2),
)
def test_any_cell_is_read_back(cells, delimiter, others):
    rows = [[*"pq"[:others], "text"], *([*"12"[:others], cell] for cell in cells)]
    file = io.StringIO(table(rows, delimiter=delimiter))
    assert list(tables.csv_rows(file, "text", pytest.fail)) == cells


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing", None, "No such file"),
        ("empty", "", "empty"),
        ("blank.csv", "\n,,\n", "no rows"),
        ("cut.mid", midi(range(60, 80))[:40], "damaged MIDI"),
        ("open.csv", 'text\n"never closed\n', "damaged CSV"),
        ("wide.csv", "id,text\n1,a\n2,b,c\n3,d\n", "line 3: more cells"),
        ("other.csv", "id,texts\n1,a\n", "Did you mean: texts"),
        ("cut.jsonl", '{"text": "a b"}\n{"text": "c', "line 2: not JSON"),
        ("wide.jsonl", '{"text": "é"}'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named_and_the_rest_are_ranked(cli, name, content, cause):
    write({"good": topics["calls"]} | ({} if content is None else {name: content}))
    status, out, err = cli("rank", name, "good", "--field", "text", "--json")
    assert status == 2 and f"{name}: " in err and cause in err
    assert json.loads(out)[0]["path"] == "good"


def test_explain_finds_the_punch_line(cli):
    joke = "The owl says qzvkwjxhrpm.\nSo what did the vet say?\nHe says qzvkwjxhrpm.\n"
    write({"joke": joke, "english": topics["types"]})
    spans = json.loads(cli("explain", "joke", "--known", "english", "--json")[1])["spans"]
    assert "".join(span["text"] for span in spans) == joke
    best = max(spans, key=lambda span: span["saved"])
    assert (best["text"], best["line"]) == ("qzvkwjxhrpm.", 3)
    assert "line 3 saves" in cli("explain", "joke", "--known", "english")[1]
    assert "line 3 saves" not in cli("explain", "joke", "--known", "joke")[1]


def test_explain_keeps_text_as_text(cli):
    text = "<script>alert(1)</script> \x1b[2J [bold]x[/nope] {{ 7 * 7 }}\n" * 2
    write({"<b>": text, "a.mid": midi([60 + note for note in TUNE])})
    status, out, _ = cli("explain", "<b>")
    assert status == 0 and "\x1b" not in out and "[bold]x[/nope]" in out
    assert cli("explain", "<b>", "--out", "a.html")[0] == 0
    page = Path("a.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and "&lt;b&gt;" in page
    assert cli("explain", "<b>", "--out", "<b>")[0] == 2 and Path("<b>").read_text() == text
    assert "C4 D4 E4 C4" in cli("explain", "a.mid")[1]
