"""`agog export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agog.cli.output import AsJson, complain, print_json, quiet_stdout, table


def command(
    run: Annotated[Path, Argument(help="A run's folder.")],
    out: Annotated[Path, Option(help="The file to write: .onnx, or .pt2 for torch.export.")],
    sample: Annotated[
        bool, Option("--sample", help="Add an input of noise, to draw actions as agog eval does.")
    ] = False,
    last: Annotated[
        bool, Option("--last", help="Export the policy that training ended with, not the best.")
    ] = False,
    network: Annotated[
        str | None, Option(help="module:Class, if the run was given its network as an object.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a trained policy to a file that runs without agog."""
    with quiet_stdout():
        from agog.exporting.writing import export

        result = export(run, out, sample=sample, last=last, network=network)
    if not sample:
        complain(
            "this file takes the likeliest action, and may do worse than the policy that the run "
            "scored. Check it with agog eval --greedy, or export with --sample"
        )
    if as_json:
        print_json(result)
        return
    rows = [
        [side[:-1], name, port["dtype"], f"[{', '.join(map(str, port['shape']))}]"]
        for side in ("inputs", "outputs")
        for name, port in result[side].items()
    ]
    print(f"{table(rows)}\nThe policy is in {out}")
