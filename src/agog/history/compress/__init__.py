"""A history as an entropy-coded file (the model is ours).

The model starts empty and learns as it codes, and the decoder learns the same from what it has
decoded. So the file holds no weights: what they cost is in the bits spent before they were known.
Any change to the model is a change of format.
"""

from agog.history.compress.archive import compress, decompress

__all__ = ["compress", "decompress"]
