"""The time and memory of `agog rank`, from start to finish.

The text is Python's own library. Items are cut from one half of it, and the known text from the
other.
"""

import json
import random
import sysconfig
import tempfile
from pathlib import Path
from typing import Annotated

from agog.bench.measures import Rows, _process

LIBRARY = Path(sysconfig.get_path("stdlib"))


def cuts(text: str, size: int, rng: random.Random) -> str:
    starts = (rng.randrange(len(text) - 10_000) for _ in range(0, size, 10_000))
    return "".join(text[start : start + 10_000] for start in starts)[:size]


def measure(
    *,
    items: Annotated[int, "Rows to rank. One is a plain file."] = 1000,
    item_bytes: Annotated[int, "The size of each."] = 10_000,
    known_bytes: Annotated[int, "The size of the text that is learned first."] = 0,
    playlist: Annotated[bool, "Rank as a playlist."] = False,
) -> Rows:
    files = sorted(p for p in LIBRARY.rglob("*.py") if "site-packages" not in p.parts)
    new, old = ("".join(p.read_text("ascii", "ignore") for p in files[at::2]) for at in (0, 1))
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        pool, known = (
            Path(folder, "pool.txt" if items == 1 else "pool.jsonl"),
            Path(folder, "known"),
        )
        with pool.open("w") as file:
            for _ in range(items):
                text = cuts(new, item_bytes, rng)
                file.write(text if items == 1 else json.dumps({"text": text}) + "\n")
        known.write_text(cuts(old, known_bytes, rng))
        options = ["--known", known] * bool(known_bytes) + ["--playlist"] * playlist
        run = _process.agog("rank", pool, *options)
    size = sum(row["bytes"] for row in run.result) / 1e6
    yield {
        "items": len(run.result),
        "text_megabytes": size,
        "cpu_seconds": run.cpu_seconds,
        "megabytes_per_second": size / run.cpu_seconds,
        "peak_megabytes": run.megabytes,
    }
