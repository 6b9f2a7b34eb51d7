"""Curiosity for TorchRL: `TransformedEnv(env, CuriosityTransform())`."""

from agog.errors import require

require("torchrl", "torchrl")

from agog.integrations.torchrl_transform import CuriosityTransform  # noqa: E402

__all__ = ["CuriosityTransform"]
