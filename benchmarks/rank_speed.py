"""Time `agog rank` from start to finish, and set its compression beside xz's.

    python benchmarks/rank_speed.py bits [FILE...]
    python benchmarks/rank_speed.py speed --items 10000 --item-bytes 10000 --known-bytes 5000000

The text is Python's own library. Items are cut from one half of it, and the known text from the
other. Seconds are processor time.
"""

import argparse
import json
import lzma
import random
import resource
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

LIBRARY = Path(sysconfig.get_path("stdlib"))


def rank(*arguments: object) -> tuple[list[dict], float, float]:
    """Return the ranking, the seconds and the peak memory in MB."""
    command = [sys.executable, "-m", "agog", "rank", "--json", *map(str, arguments)]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(output), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def bits(files: list[Path]) -> None:
    for row in rank(*files)[0]:
        data = Path(row["path"]).read_bytes()
        xz = 8 * len(lzma.compress(data, preset=9)) / len(data)
        print(f"{row['path']}: {len(data):,} bytes, agog {row['bits_per_byte']:.3f}, xz {xz:.3f}")


def cuts(text: str, size: int, rng: random.Random) -> str:
    starts = (rng.randrange(len(text) - 10_000) for _ in range(0, size, 10_000))
    return "".join(text[start : start + 10_000] for start in starts)[:size]


def speed(items: int, item_bytes: int, known_bytes: int, playlist: bool) -> None:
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
        rows, seconds, memory = rank(pool, *options)
    size = sum(row["bytes"] for row in rows) / 1e6
    print(
        f"{len(rows):,} items, {size:,.0f} MB, {known_bytes / 1e6:g} MB known: {seconds:.1f} s, "
        f"{size / seconds:.2f} MB/s, at most {memory:.0f} MB of memory"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["bits", "speed"])
    parser.add_argument("files", nargs="*", type=Path, default=[LIBRARY / "argparse.py"])
    parser.add_argument("--items", type=int, default=1000)
    parser.add_argument("--item-bytes", type=int, default=10_000)
    parser.add_argument("--known-bytes", type=int, default=0)
    parser.add_argument("--playlist", action="store_true")
    given = parser.parse_args()
    if given.what == "bits":
        bits(given.files)
    else:
        speed(given.items, given.item_bytes, given.known_bytes, given.playlist)
