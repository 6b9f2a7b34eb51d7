"""Network parts shared by policies, encoders and models."""

from agog.nets.adam import Adam
from agog.nets.hardware import checked_device, fast_precision, seeded
from agog.nets.input_encoder import InputEncoder, mlp

__all__ = ["Adam", "InputEncoder", "checked_device", "fast_precision", "mlp", "seeded"]
