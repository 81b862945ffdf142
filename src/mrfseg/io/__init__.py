"""Images as users have them, and results that lie exactly on them."""

from mrfseg.io.geometry import Geometry
from mrfseg.io.header import Header
from mrfseg.io.labelled import from_xarray, to_xarray
from mrfseg.io.painted import read_labels, read_mask, read_planes, read_seeds
from mrfseg.io.reading import inspect, read
from mrfseg.io.scan import Scan
from mrfseg.io.writing import write, write_series

__all__ = [
    "Geometry",
    "Header",
    "Scan",
    "from_xarray",
    "inspect",
    "read",
    "read_labels",
    "read_mask",
    "read_planes",
    "read_seeds",
    "to_xarray",
    "write",
    "write_series",
]
