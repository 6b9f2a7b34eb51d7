"""Writes drawings to files."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from agog.art.drawing import Drawing
from agog.checkpoint import write_atomically
from agog.util import plots

if TYPE_CHECKING:
    from agog.art.artist import Artist

ROW, CELL = 4, 280


def save(
    drawing: Drawing, svg: Path, construction: bool = False, code: bool = True
) -> dict[str, Any]:
    """Write the SVG, and beside it the code, as a .bits file."""
    svg.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(svg, drawing.svg(construction).encode())
    if code:
        write_atomically(svg.with_suffix(".bits"), drawing.encode())
    return {
        "bits": drawing.bits,
        "svg": str(svg),
        **({"code": str(svg.with_suffix(".bits"))} if code else {}),
    }


def save_gallery(artist: "Artist", folder: Path, construction: bool = False) -> Path:
    """Write each piece, a chart of the pay, and a sheet of all the pieces, which is returned."""
    cells = []
    for place, drawing in enumerate(artist.drawings()):
        save(drawing, folder / f"{place + 1:03}.svg", construction)
        row, column = divmod(place, ROW)
        label = f'<text x="{CELL // 2}" y="{CELL - 8}">{place + 1}: {drawing.bits} bits</text>'
        picture = f'<g transform="translate(20 12)">{drawing.svg(construction, CELL - 40)}</g>'
        cells.append(f'<g transform="translate({column * CELL} {row * CELL})">{picture}{label}</g>')
    sheet = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{ROW * CELL}" '
        f'height="{-(-len(cells) // ROW) * CELL}" font-family="sans-serif" font-size="13" '
        'text-anchor="middle"><rect width="100%" height="100%" fill="white"/>'
        f"{''.join(cells)}</svg>"
    )
    write_atomically(folder / "gallery.svg", sheet.encode())
    plots.save(pay_chart(artist), folder / "pay.svg")
    return folder / "gallery.svg"


def pay_chart(artist: "Artist") -> plots.Chart:
    pieces, pays = np.reshape(artist.pays, (-1, 2)).T
    showings = [np.flatnonzero(pieces == piece) for piece in np.unique(pieces)]
    series = [plots.Series("", rows + 1, pays[rows]) for rows in showings]
    return plots.Chart("The artist's pay, style by style", "showings", "bits saved", series)
