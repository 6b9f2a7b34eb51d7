"""`agog look`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agog.cli.options import Seed, plotted
from agog.cli.output import AsJson, quiet_stdout, show
from agog.errors import AgogError


def command(
    picture: Annotated[Path, Argument(help="An image file.")],
    out: Annotated[Path, plotted("", "--out", "--plot")] = Path("gaze.svg"),
    regions: Annotated[int, Option(help="The grid's rows, and its columns.")] = 6,
    looks: Annotated[int, Option(help="Stop after this many, if not bored sooner.")] = 500,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Move a curious gaze over a picture, and plot its path."""
    if out.exists() and out.samefile(picture):
        raise AgogError(f"--out would overwrite the picture, {out}")
    with quiet_stdout():
        from agog.envs.attention import Attention
        from agog.selection import gaze
        from agog.util import plots

        env = Attention(picture, regions)
        path = gaze.wander(env, looks, seed)
        plots.save(gaze.path_chart(env, path), out)
    paid = sum(look.pay >= gaze.BORED for look in path)
    summary = {"looks": len(path), "looks_that_paid": paid, "plot": str(out)}
    show(summary | {"gaze": [look._asdict() for look in path]} if as_json else summary, as_json)
