"""The windows that `cutout` works in: around a box, or around objects that it has found."""

import math

import numpy as np

from mrfseg.features.resample import Shape
from mrfseg.io.windows import Window, extent
from mrfseg.windows import bounding, widened

_ZOOM_BELOW = 0.15  # Of the copy: objects whose surroundings are smaller get a closer look.


def _rescaled(window: Window, old: Shape, new: Shape) -> Window:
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
    return _rescaled(roomy, rough.shape, shape)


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
