"""A damaged file gives a clear error, or else works. It never gives a traceback or a crash."""

import json
import shutil
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

import mido
import numpy as np
import pytest
import zstandard
from damage import changed, changes, spoiled_bytes
from gymnasium import spaces
from PIL import Image
from recorded import assert_same_steps
from toys import random_steps

from agog import AgogError, Curiosity, History, Observer, checkpoint
from agog.art import Drawing, read_silhouette
from agog.art.artist import Artist
from agog.bench import summary
from agog.bench.folder import BenchFolder
from agog.bench.jobs import Job as BenchJob
from agog.bench.suites import Contender, Trial
from agog.betting import Learner, account
from agog.checkpoint.run_folder import CHECKPOINT
from agog.engine.curiosity import FORMAT
from agog.envs.task import Task
from agog.history import records
from agog.history.compress import archive, decompress
from agog.powerplay import Classifier, Goals, PowerPlay, Programs, Solver, parse_tasks
from agog.powerplay.examples import read_tasks
from agog.selection.items import Reader
from agog.selection.sampler import CuriousSampler
from agog.training.config import Limits
from agog.training.jobs import Job
from agog.training.loading import load_policy
from agog.training.run import resume

SAMPLES = Path(__file__).parent / "samples"
TRIES = 40
MIXED = spaces.Dict(cell=spaces.Discrete(5), speed=spaces.Box(-1, 1, (2,)))

# Each of these takes a scratch folder. It returns some state, and a function that stores a
# changed copy of that state, opens the file, and uses what it held.


def engine(folder, reward="wonder", space=MIXED, **settings):
    steps, path = random_steps(space, spaces.Discrete(3), 8, 2), folder / "engine"
    curiosity = Curiosity(space, spaces.Discrete(3), 2, reward=reward, learn_every=32, **settings)
    for _ in range(3):
        curiosity.observe(steps)

    def use(state):
        save(path, *FORMAT, state)
        loaded = Curiosity.load(path)
        loaded.features(), loaded.observe(steps), loaded.diagnosis

    return curiosity.state(), use


def run(folder):
    shutil.unpack_archive(SAMPLES / "run-and-engine-v1.zip", folder)
    path = folder / "run" / "checkpoint.agog"
    resume(path.parent, Limits(20_000, until_success=0.9), history=False)
    stored = checkpoint.load(path, *CHECKPOINT)

    def use(state):
        save(path, *CHECKPOINT, {**stored, **state})
        load_policy(path.parent)(0)
        resume(path.parent, Limits(stored["steps"] + 8), history=False)

    return {key: value for key, value in stored.items() if key != "curiosity"}, use


def run_settings(folder):
    shutil.unpack_archive(SAMPLES / "run-and-engine-v1.zip", folder)
    path = folder / "run" / "run.json"

    def use(content):
        path.write_text(json.dumps(content))
        load_policy(path.parent)(0)
        resume(path.parent, Limits(1), history=False)

    return json.loads(path.read_bytes()), use


def job(folder, build, advance):
    advance(work := build())

    def use(state):
        save(folder / "state.agog", "job", 1, state)
        with Job(("job", 1), resume=folder) as resumed:
            resumed.settle({}, env=None, room=False)
            resumed.restore(again := build())
        advance(again)

    return {"settings": {"env": None, "room": False}, "work": work.state()}, use


def betting(folder):
    def advance(learner):
        learner.run(learner["time"] + 20_000)
        account.summary(learner), account.experiments(learner), account.charts(learner)

    return job(folder, Learner, advance)


def solving(folder):
    tasks = parse_tasks("twice(2) = 4\ntwice(5) = 10\nodd(1) = 1\nodd(2) = 977\nodd(3) = -4")

    def advance(solver):
        for _ in range(2):
            solver.advance((solver.search.spent if solver.search else 0) + 20_000)

    return job(folder, partial(Solver, tasks), advance)


def powerplay(folder, domain):
    def advance(play):
        play.run(len(play.steps) + 2, patience=1e5).replay()
        return [play.domain.describe(play.solver, task) for task in play.tasks]

    return job(folder, lambda: PowerPlay(domain()), advance)


def artist(folder):
    return job(folder, Artist, lambda made: (made.show(), made.drawings()))


def observer(folder):
    def use(state):
        save(folder / "observer", "observer", 1, state)
        Observer.load(folder / "observer").interestingness("to be or not to be")

    return checkpoint.load(SAMPLES / "observer-v1.agog", "observer", 1), use


def sampler(_):
    def epoch(state):
        made = CuriousSampler(300, np.arange(300) % 3)
        if state is not None:
            made.load_state_dict(state)
        for count, _ in enumerate(made):
            if state is None and count == 280:
                break
            if count % 20 == 19:
                made.update(np.ones(20))
        return made

    made = epoch(None)
    return checkpoint.capture(made.state_dict()), epoch


def history(folder, suffix):
    shutil.copytree(SAMPLES / "history-v1", folder, dirs_exist_ok=True)
    path = folder / f"000000{suffix}"
    data, last = path.read_bytes(), list(records.scan(path))[-1]

    def use(facts):
        text = json.dumps(facts).encode()
        head = records.HEAD.pack(records.MAGIC, zlib.crc32(text), len(text), last.end - last.body)
        path.write_bytes(data[: last.offset] + head + text + data[last.body :])
        read_all(History(folder))

    return last.facts, use


def bench(folder):
    trial = Trial("Aim-v0", 200, until_success=0.9)
    run, sweep = BenchJob(trial, Contender("none"), 0), BenchFolder(folder)
    sweep.results.mkdir()

    def use(content):
        (sweep.results / f"{run.key}.json").write_text(json.dumps(content))
        finished = [(run, result)] if (result := sweep.read(run)) else []
        summary.summarise(finished), summary.charts(finished)

    return json.loads(next(SAMPLES.glob("bench-v1/results/*")).read_bytes()), use


def compressed(folder):
    data = (SAMPLES / "compressed-history-v1.agog").read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:])

    def use(contents):
        index = zstandard.compress(checkpoint.dumps(*archive.FORMAT, contents))
        (folder / "file").write_bytes(data[:start] + index + len(index).to_bytes(8))
        shutil.rmtree(folder / "out", ignore_errors=True)
        decompress(folder / "file", folder / "out")

    return checkpoint.loads(*archive.FORMAT, zstandard.decompress(data[start:-8])), use


def save(path, *contents):
    path.write_bytes(checkpoint.dumps(*contents))


def read_all(opened):
    steps = np.concatenate([[0], *(c.start + np.arange(c.steps) for c in opened.chunks)])
    list(opened.blocks()), opened.bonus(steps), *map(opened.episode, range(opened.episodes))
    return opened[steps[1:]]


STORES = {
    "engine": engine,
    "run": run,
    "run settings": run_settings,
    "betting": betting,
    "solve": solving,
    "programs": partial(powerplay, domain=Programs),
    "classifier": partial(powerplay, domain=Classifier),
    "goals": partial(powerplay, domain=lambda: Goals(Task("Lock-v0").make())),
    "artist": artist,
    "observer": observer,
    "sampler": sampler,
    "chunks": partial(history, suffix=".steps"),
    "notes": partial(history, suffix=".notes"),
    "compressed": compressed,
    "bench": bench,
}


@pytest.mark.parametrize("store", STORES)
def test_a_well_formed_file_with_one_thing_wrong_is_refused_or_works(store, tmp_path):
    state, use = STORES[store](tmp_path)
    use(state)
    wrongs, refused = changes(state), 0
    for at in np.random.default_rng(0).permutation(len(wrongs))[:TRIES]:
        try:
            use(changed(state, *wrongs[at]))
        except AgogError:
            refused += 1
        except Exception as error:
            error.add_note(f"after the change {wrongs[at]}")
            raise
    assert refused or store in ("chunks", "notes")  # a history lists its problems instead


@pytest.mark.parametrize("name", ["000000.steps", "000000.notes"])
def test_a_spoiled_history_is_named_or_reads_the_same(name, tmp_path):
    shutil.copytree(SAMPLES / "history-v1", tmp_path, dirs_exist_ok=True)
    data, whole, rng = (
        (tmp_path / name).read_bytes(),
        History(tmp_path)[:],
        np.random.default_rng(0),
    )
    for _ in range(5 * TRIES):
        (tmp_path / name).write_bytes(spoiled_bytes(data, rng))
        try:
            steps = read_all(opened := History(tmp_path))
        except AgogError:
            continue
        if not opened.problems:
            assert_same_steps(steps, whole)


def test_a_spoiled_drawing_is_refused_or_draws():
    """Its code has no checksum: every bit of it counts towards the art."""
    data, rng = (SAMPLES / "knight-1.bits").read_bytes(), np.random.default_rng(0)
    for _ in range(TRIES):
        with suppress(AgogError):
            assert Drawing.decode(spoiled_bytes(data, rng)).raster(16).shape == (16, 16)
    with pytest.raises(AgogError, match="no format version"):
        Drawing.decode(bytes(3000) + b"\xff" * 4000)


def test_a_spoiled_compressed_history_is_refused(tmp_path):
    data, rng = (SAMPLES / "compressed-history-v1.agog").read_bytes(), np.random.default_rng(0)
    for spoiled in {spoiled_bytes(data, rng) for _ in range(TRIES)} - {data}:
        (tmp_path / "file").write_bytes(spoiled)
        with pytest.raises(AgogError, match=r"damaged|not a compressed"):
            decompress(tmp_path / "file", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def write_song(path):
    notes = [mido.Message("note_on", note=60 + at % 7, time=120) for at in range(20)]
    mido.MidiFile(tracks=[mido.MidiTrack([mido.MetaMessage("set_tempo"), *notes])]).save(path)


def write_picture(path):
    Image.fromarray(np.pad(np.full((8, 8), 255, np.uint8), 4)).save(path)


def write_text(text):
    return lambda path: path.write_text(text)


def read_items(path):
    reader = Reader("text")
    items = [b"".join(item.pieces) for item in reader.items([path])]
    if reader.problems:
        raise AgogError(reader.problems[0])
    return items


USERS_FILES = {
    "song.mid": (write_song, read_items),
    "rows.csv": (write_text('id,text\n1,"a, b"\n2,c\n3,d\n'), read_items),
    "rows.jsonl": (write_text('{"text": "a"}\n{"text": ["b", 1]}\n'), read_items),
    "tasks.txt": (write_text("add(2, 3) = 5\nflip([1, 2]) = [2, 1]\n"), read_tasks),
    "shape.png": (write_picture, read_silhouette),
    "shape.jpg": (write_picture, read_silhouette),
}


@pytest.mark.parametrize("name", USERS_FILES)
def test_a_users_spoiled_file_is_read_or_named(name, tmp_path):
    (write, read), path = USERS_FILES[name], tmp_path / name
    write(path)
    data, rng, refusals = path.read_bytes(), np.random.default_rng(0), []
    assert len(read(path))
    for _ in range(TRIES):
        path.write_bytes(spoiled_bytes(data, rng))
        try:
            assert len(read(path))
        except AgogError as error:
            refusals.append(str(error))
    assert refusals and all(name in message for message in refusals)


@pytest.mark.parametrize(
    ("name", "saved", "items"),
    [
        ("a.txt", "one\rtwo\r\n", [b"one\ntwo\n"]),
        ("a.csv", "```csv\ntext,id\none,1\n```\n", [b"one"]),
        ("a.jsonl", '```\n{"text": "one"}\n```\n', [b"one"]),
    ],
)
def test_other_line_ends_and_markdown_fences_change_nothing(name, saved, items, tmp_path):
    (tmp_path / name).write_bytes(saved.encode())
    assert read_items(tmp_path / name) == items
