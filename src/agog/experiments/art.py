"""Low-complexity art (1997, 1998): the circles, the face grid, and fitting against PNG."""

import time
import zlib

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from agog.art import FACE, Drawing, fit, grid
from agog.art.artist import Artist, invent_style
from agog.art.circles import circles_of
from agog.art.gallery import pay_chart
from agog.art.silhouette import overlap, silhouette
from agog.experiments import Outcome, Result, at_least, at_most, near, reported
from agog.util.plots import Chart

BITS = 2000
PNG_OVERHEAD = 57  # bytes: the signature, and the IHDR, IDAT and IEND chunks
FILTERS = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS
SHAPES = {"knight": "♞", "aeroplane": "✈", "hand": "☛", "ampersand": "&", "club": "♣"}
# Not used in designing the code, and with upright, straight shapes among them, which suit PNG
MORE_SHAPES = {"star": "★", "heart": "♥", "umbrella": "☂", "scissors": "✂", "rook": "♜"}
MORE_SHAPES |= {"note": "♪", "telephone": "☎", "flag": "⚑", "disc": "●", "square": "■"}


def run(seed: int = 0, full: bool = False) -> Outcome:
    results = [
        near("more circles of radius 1", len(circles_of(0)) - 1, 12, 0, "12"),
        near("circles of radius 1/2", len(circles_of(1)), 31, 0, "31"),
        near("circles of radius 1/4", len(circles_of(2)), 85, 0),
    ]
    for family, wanted in enumerate(np.outer([15 / 16, 15 / 128, 7.5], [1, -1]).ravel()):
        across, up = np.diff(grid.ends((family, 0)), axis=0)[0]
        results.append(near(f"slope of grid {family + 1}", up / across, wanted, 1e-12))
    gaps = [
        np.ptp([grid.crossing(line, (1, 0)) for line in grid.lines_of(0, k)[:2]], 0) for k in (0, 1)
    ]
    results.append(near("spacing after a refinement", gaps[1][0] / gaps[0][0], 0.5, 1e-12))

    drawings, charts = [FACE, *(invent_style(seed + number) for number in range(20))], []
    for name, letter in SHAPES.items():
        ink, started = glyph(letter), time.process_time()
        drawings.append(drawing := fit(ink, BITS))
        seconds, drawn = time.process_time() - started, drawing.raster(len(ink))
        ours, rival = overlap(drawn, ink > 0.5), best_png(ink, BITS)
        results += [
            Result(f"{name}: overlap", ours, f"> {rival:.4f}, the best PNG's", ours > rival),
            at_most(f"{name}: bits", drawing.bits, BITS),
            reported(f"{name}: seconds", round(seconds, 1)),
        ]
        charts.append(Chart(f"{name}, {drawing.bits:,} bits", "", "", [], background=drawn))
    for name, letter in MORE_SHAPES.items() if full else ():
        ours = overlap(fit(ink := glyph(letter), BITS).raster(len(ink)), ink > 0.5)
        results.append(
            reported(f"{name}: overlap, less the best PNG's", ours - best_png(ink, BITS))
        )
    survivors = sum(Drawing.decode(drawing.encode()) == drawing for drawing in drawings)
    results.append(at_least("drawings that survive their code", survivors, len(drawings)))

    artist = Artist(seed=seed)
    while artist.finished < 8:
        artist.show()
    pieces, pays = np.array(artist.pays).T
    for name, place in (("first", 0), ("last", -1)):
        mean = np.mean([pays[pieces == piece][place] for piece in range(8)])
        results.append(reported(f"the artist's pay at a style's {name} showing", mean))
    return Outcome(results, [*charts, pay_chart(artist)])


def glyph(letter: str) -> np.ndarray:
    """A silhouette from the font that comes with Matplotlib."""
    from matplotlib import get_data_path

    font = ImageFont.truetype(f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf", 900)
    image = Image.new("L", (1200, 1200), 255)
    ImageDraw.Draw(image).text((600, 600), letter, 0, font, "mm")
    return silhouette(image)


def best_png(ink: np.ndarray, bits: int) -> float:
    """The best overlap of any downscaled PNG within `bits`, scaled back up and thresholded.

    It tries each size, 1, 2, 4 and 8 bits a pixel, both polarities and three filters. The PNG is
    cropped to the shape for free, and has the shortest chunks that the format allows.
    """
    whole = Image.fromarray(np.uint8(255 * ink))
    cropped = whole.crop(whole.getbbox())
    wanted, best = np.asarray(cropped) > 127, 0.0
    for depth in (1, 2, 4, 8):
        for side in range(4, 200):
            size = [max(1, round(side * length / max(cropped.size))) for length in cropped.size]
            small = np.asarray(cropped.resize(size, Image.Resampling.BOX))
            levels = np.rint(small / 255 * (2**depth - 1)).astype(np.uint8)
            length = 8 * min(_png_bytes(each, depth) for each in (levels, 2**depth - 1 - levels))
            if length > 1.3 * bits:
                break
            if length <= bits:
                stored = Image.fromarray(levels * np.uint8(255 // (2**depth - 1)))
                for method in FILTERS:
                    restored = np.asarray(stored.resize(cropped.size, method)) > 127
                    best = max(best, overlap(restored, wanted))
    return best


def _png_bytes(levels: np.ndarray, depth: int) -> int:
    """The size of a grey PNG, with the better of no row filter and the Up filter."""
    planes = np.unpackbits(levels[..., None], axis=2)[..., 8 - depth :]
    rows = np.packbits(planes.reshape(len(levels), -1), axis=1)
    filtered = (rows, 0), (np.diff(rows, axis=0, prepend=np.uint8(0)), 2)
    streams = (np.insert(data, 0, kind, axis=1).tobytes() for data, kind in filtered)
    return PNG_OVERHEAD + min(len(zlib.compress(stream, 9)) for stream in streams)
