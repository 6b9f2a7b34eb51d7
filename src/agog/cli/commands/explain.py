"""`agog explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from agog.cli.options import Field, Known, ModelName
from agog.cli.output import AsJson, print_json, quiet_stdout, show
from agog.cli.reading import informed, report_problems
from agog.errors import AgogError

if TYPE_CHECKING:
    from agog.selection.explanation import Explanation

STYLES = {
    "surprise": ("", "black on #fbe9dc", "black on #f5c6a0", "black on #ee9d58"),
    "saved": ("", *(f"underline black on {blue}" for blue in ("#d5e5f7", "#aacaef", "#74aae5"))),
}


def command(
    file: Annotated[Path, Argument(help="A text, or a MIDI file.")],
    known: Known = None,
    out: Annotated[
        Path | None, Option("--out", "--html", help="Write a page of HTML to this file.")
    ] = None,
    field: Field = None,
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Show where in a text or tune the surprise and the savings lie."""
    with quiet_stdout():
        from agog.checkpoint import write_atomically
        from agog.selection.explanation import explain
        from agog.selection.items import Reader

        if (
            out
            and out.exists()
            and any(out.samefile(p) for p in [file, *(known or [])] if p.exists())
        ):
            raise AgogError(f"--out would overwrite {out}, which is being read")
        reader = Reader(field)
        explanation = explain(informed(model, reader, known).observer, file)
        if out:
            write_atomically(out, explanation.html().encode())
    if as_json:
        spans = [span._asdict() for span in explanation.spans]
        print_json({**explanation.summary(), "spans": spans})
    else:
        _print(explanation, with_text=out is None)
    report_problems(reader)


def _print(explanation: "Explanation", with_text: bool) -> None:
    from rich.console import Console
    from rich.text import Text

    from agog.selection.explanation import printable

    console = Console(soft_wrap=True)
    if with_text:
        console.print("surprise   saved")
        for spans in explanation.lines():
            surprise, saved = sum(s.surprise for s in spans), sum(s.saved for s in spans)
            line = Text(f"{surprise:8.0f} {round(saved):7}  ")
            for span in spans:
                line.append(span.text.rstrip("\n"), STYLES[span.shade[0]][span.shade[1]])
            console.print(line)
        legend = ("surprising", STYLES["surprise"][-1]), "  ", ("explained", STYLES["saved"][-1])
        console.print(Text.assemble("\n", *legend, "\n") if console.is_terminal else "")
    show({**explanation.summary(), "path": printable(explanation.path)}, as_json=False)
    for best in explanation.highlights():
        print(f"{explanation.unit} {best.line} saves {best.saved:.0f} bits: {best.text[:80]}")
