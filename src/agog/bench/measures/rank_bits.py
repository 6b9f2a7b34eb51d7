"""Bits for each byte under the observer of `agog rank`, beside xz's."""

import argparse
import lzma
from pathlib import Path
from typing import Annotated

from agog.bench.measures import Rows, _process


def measure(
    files: Annotated[list[Path] | None, "By default, Python's argparse.py."] = None,
) -> Rows:
    for row in _process.agog("rank", *(files or [Path(argparse.__file__)])).result:
        data = Path(row["path"]).read_bytes()
        xz = 8 * len(lzma.compress(data, preset=9)) / max(len(data), 1)
        yield {"path": row["path"], "bytes": len(data), "agog": row["bits_per_byte"], "xz": xz}
