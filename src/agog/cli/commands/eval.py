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
    env: Annotated[
        str | None, Option(help="An id, module:Id or module:callable. [default: the run's]")
    ] = None,
    env_kwargs: Annotated[
        str | None, Option(help="A JSON object for the environment. [default: the run's]")
    ] = None,
    network: Annotated[
        str | None, Option(help="module:Class, if the run was given its network as an object.")
    ] = None,
    agent: Annotated[
        str | None, Option(help="module:Class, if the run was given its agent as an object.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a trained agent on fresh episodes of the reference environment."""
    with quiet_stdout():
        from agog.report.video import check_path, film
        from agog.training.evaluation import evaluate, prepared

        if video is not None:
            check_path(video)
        loaded = prepared(run, env, last, env_kwargs, network=network, agent=agent)
        assert loaded is not None
        result = evaluate(loaded, episodes=episodes, seed=seed, greedy=greedy, success=success)
        if video is not None:
            film(loaded, video, episodes, seed, greedy)
            result["video"] = str(video)
    show(result, as_json)
