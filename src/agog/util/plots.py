"""Charts as plain data, and the one place that draws them. Matplotlib loads on first use."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from agog.errors import AgogError

Kind = Literal["line", "bar", "scatter"]

# Told apart with any colour vision, and legible on white and on black.
PALETTE = ("#2b7bd6", "#e0701a", "#17a67c", "#c8589f", "#8f7ae5", "#b89a00", "#38b2d6", "#8a8f98")
INK = "#24292e"
PANEL_INCHES = 4.8, 3.2
STYLE: dict[Any, Any] = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "grid.color"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), INK),
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans"],
    "text.parse_math": False,  # a name with dollar signs stays text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "grid.alpha": 0.12,
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "agog",
}


@dataclass(frozen=True)
class Series:
    """One curve, set of bars or cloud of points. `low` and `high` bound a band, or error bars.

    On a bar chart `x` holds the bars' names. `kind` replaces the chart's, and `colour` is an index
    into the palette, by default the series' place in its chart.
    """

    name: str
    x: Any
    y: Any
    low: Any = None
    high: Any = None
    kind: Kind | None = None
    colour: int | None = None


@dataclass(frozen=True)
class Chart:
    """A panel. `background` is an image under the series, whose x is its column and y its row."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    kind: Kind = "line"
    log_x: bool = False
    log_y: bool = False
    background: Any = None
    y_range: tuple[float, float] | None = None


def save(charts: Chart | Sequence[Chart], path: str | os.PathLike) -> None:
    """Draw the charts side by side, in rows, into a .svg or .png file."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".svg", ".png"):
        raise AgogError(f"a plot's file must end in .svg or .png, not {Path(path).name!r}")
    with _figure([charts] if isinstance(charts, Chart) else charts) as figure:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=160, metadata={"Date": None} if suffix == ".svg" else None)


def inline_svg(chart: Chart) -> str:
    """Return an <svg> element that takes the text colour of the page around it."""
    text = io.StringIO()
    with _figure([chart]) as figure:
        unsigned = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=unsigned)
    svg = text.getvalue()
    return svg[svg.index("<svg") :].replace(f": {INK}", ": currentColor")


@contextmanager
def _figure(charts: Sequence[Chart]) -> Iterator[Any]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if not charts:
        raise AgogError("there is no chart to draw")
    columns = 2 if len(charts) == 4 else min(len(charts), 3)
    rows = math.ceil(len(charts) / columns)
    with rc_context(STYLE):
        figure = Figure((PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows), layout="constrained")
        for place, chart in enumerate(charts, start=1):
            _draw(chart, figure.add_subplot(rows, columns, place))
        yield figure


def _draw(chart: Chart, axes: Any) -> None:
    from matplotlib.ticker import FuncFormatter

    axes.set(title=chart.title, xlabel=chart.x_label, ylabel=chart.y_label)
    for axis, log, scale in (
        (axes.xaxis, chart.log_x, axes.set_xscale),
        (axes.yaxis, chart.log_y, axes.set_yscale),
    ):
        if log:
            scale("log")
            axis.set_minor_formatter(FuncFormatter(lambda *_: ""))
        axis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value)))
    if chart.background is None:
        axes.grid(axis="y")
    else:
        axes.imshow(chart.background, cmap="Greys", interpolation="nearest")
    handles = [_draw_series(chart, place, axes) for place in range(len(chart.series))]
    if chart.y_range is not None:
        axes.set_ylim(chart.y_range)
    named = [(h, s.name) for h, s in zip(handles, chart.series, strict=True) if s.name]
    if len(named) > 1:
        axes.legend(*zip(*named, strict=True))


def _draw_series(chart: Chart, place: int, axes: Any) -> Any:
    import numpy as np

    series = chart.series[place]
    colour = PALETTE[(place if series.colour is None else series.colour) % len(PALETTE)]
    kind, y = series.kind or chart.kind, np.asarray(series.y, float)
    banded = series.low is not None and series.high is not None
    if kind == "line":
        if banded:
            axes.fill_between(series.x, series.low, series.high, color=colour, alpha=0.2, lw=0)
        return axes.plot(series.x, y, color=colour, marker="o" if len(y) == 1 else None)[0]
    if kind == "scatter":
        x = series.x
        size = 24 if len(y) < 200 else 5
        handle = axes.scatter(x, y, s=size, color=colour, linewidths=0, zorder=3)
    else:
        names = list(dict.fromkeys(str(name) for each in chart.series for name in each.x))
        width = 0.8 / len(chart.series)
        x = [names.index(str(name)) - 0.4 + width * (place + 0.5) for name in series.x]
        handle = axes.bar(x, y, width * 0.92, color=colour)
        crowded = len(names) * max(map(len, names), default=0) > 50
        slant = {"rotation": 30, "ha": "right"} if crowded else {}
        axes.set_xticks(range(len(names)), names, **slant)
    if banded:
        axes.vlines(x, series.low, series.high, color=INK, linewidth=0.9)
    return handle


def short_number(value: float) -> str:
    """Write 1500000 as 1.5M."""
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / size:.4g}{unit}"
    return f"{value:.4g}"
