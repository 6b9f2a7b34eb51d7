"""`agog eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agog.cli.options import Seed, Success
from agog.cli.output import AsJson, quiet_stdout, show


def command(
    run: Annotated[Path, Argument(help="A run's folder.")],
    episodes: Annotated[int, Option(help="How many episodes to play.")] = 100,
    seed: Seed = 0,
    greedy: Annotated[bool, Option("--greedy", help="Always take the likeliest action.")] = False,
    success: Success = None,
    last: Annotated[
        bool, Option("--last", help="Play the policy that training ended with, not the best.")
    ] = False,
    video: Annotated[
        Path | None, Option(help="Also film up to three episodes, into a .gif or .mp4.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a trained agent on fresh episodes of the reference environment."""
    with quiet_stdout():
        import torch

        from agog.report.video import check_path, film
        from agog.training import evaluation

        torch.set_num_threads(1)  # the batches are too small to share out
        if video is not None:
            check_path(video)
        result = evaluation.evaluate(run, episodes, seed, greedy, success, last)
        if video is not None:
            film(run, video, episodes, seed, greedy, last)
            result["video"] = str(video)
    show(result, as_json)
