"""Files of probabilities or of labels that a classifier made, perhaps on a coarser grid."""

from collections import Counter
from dataclasses import replace
from math import nan, prod
from pathlib import Path

from mrfseg.io import formats
from mrfseg.io.axes import ChannelAxis, resolve_axes
from mrfseg.io.geometry import Geometry
from mrfseg.io.header import Header
from mrfseg.io.painted import inspect_on, read_labels, read_planes
from mrfseg.io.resampling import can_resample
from mrfseg.io.scan import Scan, is_lazy, naming


def output_header(path: Path, grid: Geometry) -> Header:
    """Inspect a classifier's output. An axis more than the image has holds its classes."""
    with naming(path):
        stored = formats.inspect(path, formats.Request())
        long = [axis for axis, length in enumerate(stored.shape) if length > 1]
        sides = Counter(length for length in grid.shape if length > 1)
        if sides <= Counter(stored.shape):
            return inspect_on(path, grid.shape, planes=True)
        axis: ChannelAxis = None
        if len(long) > sides.total():
            named = [at for letter in "CTQ" for at in long if stored.axes[at] == letter]
            axis = named[0] if named else min(long[-1], long[0], key=stored.shape.__getitem__)
            axis = long[-1] if path.suffix.lower() == ".npy" else axis
        return resolve_axes(path, stored, channel_axis=axis)


def read_output(path: Path, like: Scan, resample: bool = False) -> Scan:
    """Read it on the grid of `like`; or on its own, if that is coarser and has no position."""
    header = replace(output_header(path, like.geometry), keeps_empty_bands=True)
    is_coarser = prod(header.geometry.shape) < prod(like.geometry.shape)
    is_indexed = header.stored.palette is not None
    if is_coarser and not can_resample(header.geometry, like.geometry):
        if is_indexed:
            return read_labels(path)
        return header.lazy() if is_lazy(like) else header.read()
    # Whole numbers may be labels, which must not be interpolated.
    may_be_labels = header.channels == 1 and header.stored.dtype.kind in "iu"
    if is_indexed or (may_be_labels and (resample or is_coarser)):
        return read_labels(path, like, resample=resample or is_coarser)
    # NaN for no data, since in a single plane 0 is the background.
    return read_planes(path, like, fill=nan, resample=resample or is_coarser)
