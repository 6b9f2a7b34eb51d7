import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from agog import AgogError
from agog.util.plots import PALETTE, Chart, Series, inline_svg, save

CURVE = Series("a", [1, 1e3, 2e6], [1, 2, 4], low=[0.5, 1, 3], high=[2, 3, 5])


def test_every_kind_is_drawn_in_its_colour(tmp_path):
    bars = [Series("a", ["x", "y"], [1, 2], [0.5, 1], [2, 3]), Series("b", ["y"], [3])]
    charts = [
        Chart("line", "x", "y", [CURVE], log_x=True, log_y=True),
        Chart("bar", "", "y", bars, kind="bar"),
        Chart("map", "", "", [Series("", [1], [2], colour=2)], "scatter", background=np.eye(4)),
    ]
    save(charts, tmp_path / "new" / "plot.png")
    pixels = np.asarray(Image.open(tmp_path / "new" / "plot.png").convert("RGB"))
    for panel, colour in zip(np.split(pixels, 3, axis=1), PALETTE, strict=False):
        assert (panel == list(bytes.fromhex(colour[1:]))).all(-1).any()


def test_names_stay_text():
    name = "_<script>$x^$</script>"
    svg = ElementTree.fromstring(inline_svg(Chart("t", "", "", [CURVE, Series(name, [1], [1])])))
    assert name in [element.text for element in svg.iter()]


def test_other_formats_are_refused(tmp_path):
    with pytest.raises(AgogError, match="svg or"):
        save(Chart("t", "", "", [CURVE]), tmp_path / "plot.txt")


def test_importing_loads_no_plotting_library():
    code = "import sys, agog.util.plots; sys.exit(bool({'matplotlib', 'numpy'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
