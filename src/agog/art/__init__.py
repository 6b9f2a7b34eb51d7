"""Low-complexity art: drawings with short codes."""

from agog.art.arcs import Arc, Chain, Link
from agog.art.drawing import Drawing
from agog.art.fitting import fit
from agog.art.grid import HALF_FACE, Stroke
from agog.art.silhouette import read_silhouette

FACE = Drawing(HALF_FACE, mirrored=True)

__all__ = ["FACE", "Arc", "Chain", "Drawing", "Link", "Stroke", "fit", "read_silhouette"]
