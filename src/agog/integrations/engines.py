"""How every adapter gets its engine."""

from typing import Any

from gymnasium import Space

from agog.curiosity import Curiosity
from agog.errors import AgogError


def engine_for(
    observations: Space,
    actions: Space,
    num_envs: int,
    task_reward: bool,
    engine: Curiosity | None = None,
    **options: Any,
) -> Curiosity:
    """Build an engine from `options`, or check that the user's own `engine` fits."""
    if engine is None:
        if not task_reward and options.get("weight") is None:
            options["weight"] = 1.0  # the default would follow a reward that must play no part
        return Curiosity(observations, actions, num_envs, **options)
    if options:
        raise AgogError(f"an engine brings its own options; leave out: {', '.join(options)}")
    if engine.num_envs != num_envs:
        raise AgogError(
            f"the engine has {engine.num_envs} envs, but the environment has {num_envs}: "
            f"load it with Curiosity.load(path, num_envs={num_envs})"
        )
    return engine
