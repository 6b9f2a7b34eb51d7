"""Fits PPO's rollout and network to large spaces."""

from collections.abc import Collection
from dataclasses import replace
from math import prod
from typing import Any

from agog.agents.ppo.digits import Digits
from agog.spaces import Layout
from agog.spaces.components import Shape
from agog.util.sizing import COPIES, USUAL_ROWS, WEIGHT_BYTES, afford, step_bytes, thinning

PIXELS, OPTIONS = 128 * 128, 4096
MAX_WEIGHTS, MIN_WIDTH = 2**23, 16  # the network narrows until its first and last layers fit
MAX_PAST_VALUES = 2**14  # of the last actions, as if spelled out one-hot
MINIBATCH, MIN_MINIBATCHES = 128, 2
ENV_BYTES = 2**17  # two tables of what its episode has seen
STEP_BYTES = 256  # beside the observation and the action
UNIT_BYTES = 32  # for each unit and each value of an image, in a minibatch's activations


def fitted(
    observations: Layout, actions: Layout, settings: Any, fixed: Collection[str], sequence: int
) -> Any:
    """As `Agent.sized`. A rollout that is chosen here is a multiple of `sequence`."""

    def choose(**values: int) -> None:
        nonlocal settings
        settings = replace(settings, **{name: values[name] for name in values.keys() - fixed})

    if max(actions.shape.sizes, default=0) > OPTIONS:
        choose(options=OPTIONS)
    seen, done = observations.shape, Digits(actions.shape, settings.options).shape
    outputs = len(done.sizes) * max(done.sizes, default=0) + done.reals  # padded to the longest
    if (thinner := thinning(step := step_bytes(observations, actions, outputs))) > 1:
        rows = USUAL_ROWS // thinner
        # Envs and their steps are halved by turns, the envs first.
        envs = settings.num_envs >> thinner.bit_length() // 2
        envs = rows // settings.rollout if "rollout" in fixed else envs
        choose(num_envs=min(max(envs, 1), settings.num_envs))
        steps = rows // settings.num_envs // sequence * sequence
        choose(rollout=min(max(steps, sequence), settings.rollout))
        batches = settings.num_envs * settings.rollout // MINIBATCH
        choose(minibatches=min(max(batches, MIN_MINIBATCHES), settings.minibatches))
    if any(height * breadth > PIXELS for _, height, breadth in seen.images):
        choose(pixels=PIXELS)
    choose(last_actions=min(settings.last_actions, MAX_PAST_VALUES // _values(done)))
    ends = _values(seen.pooled()) + settings.last_actions * _values(done) + outputs
    widest = 1 << max(MAX_WEIGHTS // ends, MIN_WIDTH).bit_length() - 1
    choose(width=min(settings.width, widest))

    rows, images = settings.num_envs * settings.rollout, seen.shrunk(settings.pixels).images
    units = settings.width + sum(map(prod, images)) // 2
    # The convolutions leave about one value for each pixel.
    ends += settings.width + sum(height * breadth for _, height, breadth in images)
    afford(
        settings.num_envs * ENV_BYTES
        + rows * (COPIES * step + STEP_BYTES + UNIT_BYTES * units // settings.minibatches)
        + ends * settings.width * WEIGHT_BYTES,
        f"num_envs={settings.num_envs}, rollout={settings.rollout} and width={settings.width}",
        "Lower one of them, or leave them to their defaults",
    )
    return settings


def _values(shape: Shape) -> int:
    return max(sum(shape.sizes) + shape.reals, 1)
