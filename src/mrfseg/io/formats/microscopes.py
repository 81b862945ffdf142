"""What the microscope makers' formats share: many named axes, of which some are positions."""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from mrfseg.io import formats
from mrfseg.io.colours import Pixels
from mrfseg.io.geometry import Geometry
from mrfseg.io.stored import Part, Stored
from mrfseg.io.windows import Window, extent

# Channels, colour samples, and Leica's emission and excitation wavelengths.
_CHANNELS = ("C", "S", "\N{GREEK SMALL LETTER LAMDA}", "\N{GREEK CAPITAL LETTER LAMDA}")
_OTHERS = ("T", "Z", "Y", "X")


class Acquisition(NamedTuple):
    """One image in a file, as its library describes it."""

    name: str
    sizes: dict[str, int]
    dtype: np.dtype
    read: Callable[[Window], np.ndarray]
    """Takes a span for each of `sizes`."""
    micrometres: dict[str, float]
    seconds: float | None = None
    channel_names: tuple[str, ...] = ()
    piece: dict[str, int] | None = None
    """The block that has to be decoded whole, by axis. Whole planes, if None."""


def chosen(acquisitions: Sequence[Acquisition], series: int | None) -> Stored:
    """Return one series. Each position, angle or phase of each acquisition counts as one."""
    found = []
    for each in acquisitions:
        spare = {a: n for a, n in each.sizes.items() if a not in (*_CHANNELS, *_OTHERS)}
        places = product(*map(range, spare.values()))
        found += [(each, dict(zip(spare, place, strict=True))) for place in places]
    listed = [" ".join([a.name, *(f"{k}={n}" for k, n in place.items())]) for a, place in found]
    return _stored(*found[formats.choose_series(listed, series)], len(found))


def _stored(source: Acquisition, place: dict[str, int], series_count: int) -> Stored:
    sizes = {axis: length for axis, length in source.sizes.items() if axis not in place}
    colours = [axis for axis in sizes if axis in _CHANNELS]
    # All the axes of channels become one, where the first of them is.
    axes = [axis for axis in sizes if axis not in colours[1:]]
    order = [each for axis in axes for each in (colours if axis in colours else [axis])]
    count = prod(sizes[axis] for axis in colours)
    shape = tuple(count if axis in colours else sizes[axis] for axis in axes)

    def decode(part: Part) -> Pixels:
        spans = dict(zip(axes, part.window, strict=False))
        later = {axis: spans.pop(axis, slice(None)) for axis in colours[:1] if colours[1:]}
        spans |= {axis: slice(at, at + 1) for axis, at in place.items()}
        window = tuple(spans.get(axis, slice(0, n)) for axis, n in source.sizes.items())
        lengths = dict(zip(source.sizes, extent(window), strict=True))
        data = source.read(window).reshape([lengths[axis] for axis in sizes])
        data = data.transpose([list(sizes).index(axis) for axis in order])
        data = data.reshape([count if axis in later else lengths[axis] for axis in axes])
        return Pixels(data[tuple(later.get(axis, slice(None)) for axis in axes)])

    steps = {a: float(f"{step:.9g}") for a, step in source.micrometres.items() if step > 0}
    interval = (source.seconds, "s") if source.seconds else None
    piece = {axis: sizes.get(axis, 1) for axis in "YX"} if source.piece is None else source.piece
    return Stored(
        shape,
        source.dtype,
        "".join("C" if axis in colours else axis for axis in axes),
        decode,
        Geometry(steps=steps, unit="um" if steps else None, interval=interval),
        source.channel_names,
        by_window=True,
        piece=tuple(piece.get(axis, 1) for axis in axes) if piece else (),
        series_count=series_count,
    )
