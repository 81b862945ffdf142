"""Images as users have them, and results that lie exactly on them."""

from mrfseg.io.geometry import Geometry
from mrfseg.io.header import Header
from mrfseg.io.painted import read_labels, read_mask, read_planes, read_seeds
from mrfseg.io.reading import inspect, read
from mrfseg.io.scan import Scan
from mrfseg.io.writing import write

__all__ = [
    "Geometry",
    "Header",
    "Scan",
    "inspect",
    "read",
    "read_labels",
    "read_mask",
    "read_planes",
    "read_seeds",
    "write",
]
