"""How every adapter gets its engine."""

from typing import Any, cast

from gymnasium import Space

from agog import checkpoint
from agog.engine.curiosity import FORMAT, Curiosity
from agog.errors import AgogError
from agog.rewards.building import Choice, is_built_in
from agog.rewards.mixture import Mixture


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


def copy_of(engine: Curiosity, num_envs: int | None = None) -> Curiosity:
    """An engine that knows what this one does, shares nothing with it, and keeps no history."""
    state = checkpoint.loads(*FORMAT, checkpoint.dumps(*FORMAT, engine.state()), "the engine")
    code = _choice(engine), engine.encoder
    return Curiosity.from_state(
        state, num_envs, engine.device, *code, weight=engine.weight, frozen=engine.frozen
    )


def _choice(engine: Curiosity) -> Choice:
    """The `reward=` that builds this engine's reward again."""
    name, reward = engine.reward_name, engine.reward
    if isinstance(name, str):
        return name if is_built_in(name) else type(reward)
    parts = zip(name.items(), cast(Mixture, reward).parts, strict=True)
    return {key if is_built_in(key) else type(part): share for (key, share), part in parts}
