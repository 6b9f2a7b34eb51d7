import json
import shutil
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from agog import AgogError
from agog.art import FACE, Arc, Drawing, circles, fit, grid
from agog.art.artist import Artist, invent_style
from agog.art.silhouette import overlap, read_silhouette
from agog.experiments.art import best_png, glyph

SAMPLES = Path(__file__).parents[1] / "samples"


def ring():
    image = Image.new("L", (300, 200), 255)
    ImageDraw.Draw(image).ellipse((20, 30, 220, 170), outline=0, width=40)
    return image


def test_circles_are_numbered_by_decreasing_size():
    assert [len(circles.circles_of(level)) for level in range(3)] == [13, 31, 85]
    assert circles.numbered(1) == (0, 0, 0) and circles.numbered(14)[0] == 1
    assert all(circles.number_of(circles.numbered(n)) == n for n in range(1, 500, 7))


def test_the_grid_joins_the_division_points():
    left, right = (grid.crossing((grid.GENTLE_RISE, 0), (grid.RISING, n)) for n in (7, -7))
    assert np.allclose([left, right], [(-1, -15 / 128), (1, 15 / 128)])


def test_the_papers_arc():
    arc = Arc((0, 0, 0), (0, -1, 0), (0, -1, 0), sides=(1, 0))
    assert np.allclose(arc.points()[[0, -1]], [(-0.5, 0.75**0.5), (-0.5, -(0.75**0.5))])
    assert arc.points()[:, 0].max() > 0.99  # clockwise, so the long way round


@given(st.integers(0, 10**6))
def test_drawings_survive_their_code_and_their_arcs_join(seed):
    drawing = invent_style(seed)
    assert Drawing.decode(drawing.encode()) == drawing
    for mark in drawing.marks:
        ends = np.array([piece.at(np.array([0, 1])) for piece in mark.pieces()])
        assert np.allclose(ends[1:, 0], ends[:-1, 1], atol=1e-9)


@given(st.binary(max_size=12))
def test_any_bytes_are_a_drawing_or_a_clear_error(data):
    try:
        ET.fromstring(Drawing.decode(b"\x82" + data).svg())
    except AgogError as error:
        assert "not a drawing" in str(error)


def test_a_fit_beats_a_png_of_as_many_bits():
    ink = glyph("♞")
    drawing = fit(ink, 1000)
    assert 900 < drawing.bits <= 1000
    assert overlap(drawing.raster(len(ink)), ink > 0.5) > best_png(ink, 1000) > 0.7


def test_a_picture_reads_the_same_however_it_is_saved(tmp_path):
    plain = ring()
    cut_out = Image.merge("LA", [Image.new("L", plain.size, 255), ImageOps.invert(plain)])
    deep = Image.fromarray(np.asarray(plain).astype(np.uint16) * 100 + 300)
    forms = {"a.png": plain, "b.png": ImageOps.invert(plain), "c.png": cut_out, "d.png": deep}
    forms |= {"e.JPG": ImageOps.colorize(plain, "navy", "gold"), "f.gif": plain}
    shapes = []
    for name, image in forms.items():
        image.save(tmp_path / name)
        shapes.append(read_silhouette(tmp_path / name) > 0.5)
    assert not shapes[0][256, 256] and min(overlap(shape, shapes[0]) for shape in shapes) > 0.99


def test_the_bit_count_is_the_files_length(cli):
    ring().save("ring.png")
    result = json.loads(cli("draw", "ring.png", "--bits", 400, "--out", "a.svg", "--json")[1])
    assert result["bits"] == 8 * Path("a.bits").stat().st_size <= 400 and result["overlap"] > 0.9
    cli("draw", "a.bits", "--out", "b.svg")
    cli("draw", "a.bits", "--out", "c.svg", "--lines")
    assert Path("b.svg").read_text() == Path("a.svg").read_text()
    assert len(ET.parse("c.svg").findall(".//{*}circle")) > 129


def test_the_artist_moves_on_as_the_observer_tires(cli):
    artist = Artist()
    while artist.finished < 3:
        artist.show()
    pieces, pays = np.array(artist.pays).T
    styles = [pays[pieces == piece] for piece in range(3)]
    assert all(style[-1] < 0.5 * style.max() for style in styles) and pays.mean() > 50
    cli("draw", "--invent", "--pieces", 1, "--out", "g")
    cli("draw", "--resume", "g", "--pieces", 3)
    assert [Path(f"g/00{n}.bits").read_bytes() for n in (1, 2, 3)] == [*map(bytes, artist.gallery)]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["blank.png"], "one colour"),
        (["text.png"], "cannot draw"),
        (["text.bits"], "not a drawing"),
        (["ring.png", "--bits", 3], "bits must be"),
        (["ring.png", "--out", "ring.png"], ".svg"),
        (["ring.png", "--invent"], "not both"),
    ],
)
def test_mistakes(cli, args, cause):
    ring().save("ring.png")
    Image.new("L", (9, 9)).save("blank.png")
    for name in ("text.png", "text.bits"):
        Path(name).write_text("hello")
    status, _, err = cli("draw", *args)
    assert status == 2 and cause in err and not Path("runs").exists()


def test_the_first_formats_open(cli):
    assert Drawing.decode((SAMPLES / "face-1.bits").read_bytes()) == FACE
    drawn = Drawing.decode((SAMPLES / "knight-1.bits").read_bytes()).raster(512)
    assert overlap(drawn, glyph("♞") > 0.5) > 0.85
    shutil.unpack_archive(SAMPLES / "artist-1.zip", "old")
    assert json.loads(cli("draw", "--resume", "old", "--pieces", 2, "--json")[1])["pieces"] == 2
