"""Boxes on a grid."""

import math

import numpy as np

from mrfseg.features.layers import grown, whole
from mrfseg.features.resample import Shape
from mrfseg.io.windows import Window, extent

_ZOOM_BELOW = 0.15  # Of the copy: objects whose surroundings are smaller get a closer look.


def bounding(marked: np.ndarray) -> Window:
    """The smallest window that holds all that is marked, which must be something."""
    axes = range(marked.ndim)
    used = (np.flatnonzero(marked.any(tuple({*axes} - {axis}))) for axis in axes)
    return tuple(slice(int(along[0]), int(along[-1]) + 1) for along in used)


def widened(window: Window, shape: Shape, share: float, pixels: int) -> Window:
    """Add a share of its size and some pixels on every side, within a grid of `shape`."""
    return grown(window, [int(share * size) + pixels for size in extent(window)], whole(shape))


def rescaled(window: Window, old: Shape, new: Shape) -> Window:
    """The window that covers the same place on a grid of another shape."""
    return tuple(
        slice(span.start * after // before, math.ceil(span.stop * after / before))
        for span, before, after in zip(window, old, new, strict=True)
    )


def closer_look(rough: np.ndarray, shape: Shape) -> Window | None:
    """A roomy box around the objects, if they are too small to be found well on a shrunken copy."""
    if rough.shape == shape or not rough.any():
        return None
    roomy = widened(bounding(rough > 0), rough.shape, share=0.5, pixels=3)
    if rough[roomy].size > _ZOOM_BELOW * rough.size:
        return None
    return rescaled(roomy, rough.shape, shape)


def snapped(window: Window, shape: Shape) -> Window:
    """Round a window outwards so coarsely that a small change to it seldom changes the result."""
    units = (2 ** int(math.log2(max(size / 2, 1))) for size in extent(window))
    return tuple(
        slice(span.start // unit * unit, min(math.ceil(span.stop / unit) * unit, size))
        for span, unit, size in zip(window, units, shape, strict=True)
    )


def enclosed(seeds: np.ndarray, box: Window) -> tuple[Window, np.ndarray]:
    """A window around `box`, and the seeds with all that is unmarked outside it as background."""
    held = np.maximum(seeds, 0)
    held[box] = seeds[box]
    return widened(box, seeds.shape, share=0.25, pixels=2), held
