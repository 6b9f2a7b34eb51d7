"""`agog draw`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from agog.cli.options import FixedSeed, Minutes, Resume
from agog.cli.output import INTERRUPTED, AsJson, quiet_stdout, show
from agog.errors import AgogError
from agog.settings import checked


def command(
    picture: Annotated[
        Path | None, Argument(help="A picture to fit, or a .bits file. Without one, draw a face.")
    ] = None,
    bits: Annotated[int | None, Option(help="The most bits to use. [default: 2000]")] = None,
    lines: Annotated[bool, Option("--lines", help="Show the construction lines.")] = False,
    invent: Annotated[bool, Option("--invent", help="Let an artist make a gallery.")] = False,
    pieces: Annotated[int, Option(help="The gallery's size.")] = 12,
    seed: FixedSeed = None,
    minutes: Minutes = None,
    out: Annotated[
        Path | None, Option(help="An .svg file, or the gallery's folder. [default: under runs/]")
    ] = None,
    resume: Resume = None,
    as_json: AsJson = False,
) -> None:
    """Make low-complexity art: fit a picture in few bits, or invent a gallery."""
    invent = invent or resume is not None
    if invent and picture is not None:
        raise AgogError("give a picture or --invent, not both")
    if bits is not None and (picture is None or picture.suffix.lower() == ".bits"):
        raise AgogError("--bits needs a picture to fit")
    if not invent:
        if out is not None and out.suffix.lower() != ".svg":
            raise AgogError(f"--out must end in .svg, not {out.name!r}")
        with quiet_stdout():
            result = _draw(picture, 2000 if bits is None else bits, lines, out)
        show(result, as_json)
        return

    checked("pieces", pieces, int, low=1, high=1000)
    with quiet_stdout():
        from agog.art.artist import FORMAT, Artist
        from agog.art.gallery import save_gallery
        from agog.training.jobs import Job

        with Job(FORMAT, out, resume, minutes) as job:
            artist = Artist(seed=checked("seed", job.settle({"seed": seed}, seed=0)["seed"], int))
            job.restore(artist)

            def advance() -> bool:
                if artist.finished < pieces:
                    artist.show()
                return artist.finished < pieces

            sheet = save_gallery(artist, job.run(artist, advance), lines)
    result = {"pieces": len(artist.gallery), "showings": len(artist.pays)}
    where = {"gallery": str(sheet), "run": str(sheet.parent)}
    show(result | {"interrupted": job.interrupted} | where, as_json)
    if job.interrupted:
        raise Exit(INTERRUPTED)


def _draw(picture: Path | None, bits: int, lines: bool, out: Path | None) -> dict[str, Any]:
    from agog import art
    from agog.art.gallery import save
    from agog.art.silhouette import overlap
    from agog.checkpoint.run_folder import RunFolder

    drawing, figures = art.FACE, {}
    coded = picture is not None and picture.suffix.lower() == ".bits"
    if picture is not None and coded:
        try:
            drawing = art.Drawing.decode(picture.read_bytes())
        except AgogError as error:
            raise AgogError(f"{picture}: {error}") from error
    elif picture is not None:
        ink = art.read_silhouette(picture)
        drawing = art.fit(ink, bits)
        if not drawing.marks:
            raise AgogError(f"no shape in {picture} can be drawn in {bits:,} bits. Raise --bits")
        figures["overlap"] = overlap(drawing.raster(len(ink)), ink > 0.5)
    svg = out or RunFolder.named("drawing").path / "drawing.svg"
    return save(drawing, svg, lines, code=not coded) | figures
