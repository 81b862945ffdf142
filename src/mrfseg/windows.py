"""Arithmetic on windows: tuples of slices, each with a start and a stop."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from mrfseg.io.windows import Window, blocks, extent


def whole(shape: Sequence[int], corner: Sequence[int] | None = None) -> Window:
    """The window of this shape that begins at `corner`, or else at 0."""
    starts = corner or [0] * len(shape)
    return tuple(slice(at, at + size) for at, size in zip(starts, shape, strict=True))


def corner_of(window: Window) -> tuple[int, ...]:
    return tuple(side.start for side in window)


def relative(window: Window, corner: Sequence[int]) -> Window:
    """The window, counted from this corner."""
    return tuple(slice(s.start - at, s.stop - at) for s, at in zip(window, corner, strict=True))


def bounding(marked: np.ndarray) -> Window:
    """The smallest window that holds every marked pixel. There must be one."""
    axes = range(marked.ndim)
    used = (np.flatnonzero(marked.any(tuple({*axes} - {axis}))) for axis in axes)
    return tuple(slice(int(along[0]), int(along[-1]) + 1) for along in used)


def grown(window: Window, margins: Sequence[int], bounds: Window) -> Window:
    """The window with a margin along each axis, as far as the bounds allow."""
    return tuple(
        slice(max(side.start - margin, bound.start), min(side.stop + margin, bound.stop))
        for side, margin, bound in zip(window, margins, bounds, strict=True)
    )


def widened(window: Window, shape: Sequence[int], share: float, pixels: int) -> Window:
    """The window with a share of its size and some pixels on every side, within a grid."""
    return grown(window, [int(share * size) + pixels for size in extent(window)], whole(shape))


def strips(window: Window, pixels: int) -> Iterator[Window]:
    """The window in parts of whole rows, each of about this many pixels."""
    shape, back = extent(window), [-at for at in corner_of(window)]
    sides = [max(pixels // prod(shape[axis + 1 :]), 1) for axis in range(len(shape) - 1)]
    return (relative(block, back) for block in blocks(shape, [*sides, shape[-1]]))
