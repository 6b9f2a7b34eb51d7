"""Stored observations and steps, whose categories compiled loops will use as indices."""

from typing import Any

import numpy as np

from agog.checkpoint.forms import COUNT, Array, Either, expect
from agog.spaces.components import Components, Shape
from agog.steps import Steps

FINITE = {"low": np.finfo(float).min, "high": np.finfo(float).max}


def components_form(shape: Shape, *lead: int | None) -> dict[str, Any]:
    """The form of captured `Components` with these leading axes."""
    return {
        "categories": Array(np.int32, *lead, len(shape.sizes), high=np.array(shape.sizes) - 1),
        "reals": Array(float, *lead, shape.reals, **FINITE),
        "images": tuple(
            Either(Array(np.float32, *lead, *image, **FINITE), Array(np.uint8, *lead, *image))
            for image in shape.images
        ),
    }


def restored_steps(state: Any, observations: Shape, actions: Shape, *lead: int | None) -> Steps:
    """The inverse of `capture`. `lead` is the leading axes, with None where any length will do."""
    expect(state, {"valid": Array(bool, *lead)})
    lead = state["valid"].shape
    shapes = {"obs": observations, "action": actions, "next_obs": observations}
    arrays = {
        "reward": Array(float, *lead, **FINITE),
        **dict.fromkeys(("terminated", "done", "valid", "first"), Array(bool, *lead)),
        **dict.fromkeys(("age", "visits"), Array(np.int64, *lead, high=COUNT.stop)),
    }
    expect(state, arrays | {name: components_form(shape, *lead) for name, shape in shapes.items()})
    parts: dict[str, Any] = {
        name: Components(state[name]["categories"], state[name]["reals"], (*state[name]["images"],))
        for name in shapes
    }
    return Steps(**parts, **{name: state[name] for name in arrays})
