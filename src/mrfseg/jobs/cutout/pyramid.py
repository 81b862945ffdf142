"""A picture at the three sizes of `cutout`, and windows on it."""

import math

import numpy as np

from mrfseg.features.colour import stretch, to_lab, value_range
from mrfseg.features.resample import Shape, filled, fitted, resized, shrunk_seeds
from mrfseg.features.snapping import snap_to

Window = tuple[slice, ...]

_FINDING_PIXELS = 16_000
_TRACING_PIXELS = 500_000
_ZOOM_BELOW = 0.15  # Of the picture: objects whose surroundings are smaller get a closer look.


class Pyramid:
    """`small` is L*a*b* for finding objects, and `medium` for tracing them."""

    def __init__(self, planes: np.ndarray, mask: np.ndarray | None, seeds: np.ndarray) -> None:
        medium = filled(*resized(planes, fitted(seeds.shape, _TRACING_PIXELS), mask))
        small, _ = resized(medium, fitted(seeds.shape, _FINDING_PIXELS))
        # A small object may be all that the range would clip.
        marked = small[:, shrunk_seeds(seeds, small.shape[1:]) >= 0]
        low, high = value_range(medium[:, ::2, ::2])
        self._range = float(marked.min(initial=low)), float(marked.max(initial=high))
        self._planes, self._medium = planes, stretch(medium, *self._range)
        self.small = to_lab(stretch(small, *self._range))

    @property
    def medium(self) -> np.ndarray:
        return to_lab(self._medium)

    def carried_back(self, labels: np.ndarray) -> np.ndarray:
        """The labels of `medium`, on the picture's own pixels."""
        if labels.shape == self._planes.shape[1:]:
            return labels
        return snap_to(stretch(self._planes, *self._range), labels, self._medium)


def closer_look(rough: np.ndarray, shape: Shape) -> Window | None:
    """A roomy box around the objects, if they are too small to be found well at this size."""
    if rough.shape == shape or not rough.any():
        return None
    extent = tuple(slice(at.min(), at.max() + 1) for at in np.nonzero(rough))
    roomy = widened(extent, share=0.5, pixels=3)
    if rough[roomy].size > _ZOOM_BELOW * rough.size:
        return None
    return tuple(
        slice(span.start * size // small, math.ceil(span.stop * size / small))
        for span, size, small in zip(roomy, shape, rough.shape, strict=True)
    )


def widened(window: Window, share: float, pixels: int) -> Window:
    margins = (int(share * (span.stop - span.start)) + pixels for span in window)
    return tuple(
        slice(max(span.start - margin, 0), span.stop + margin)
        for span, margin in zip(window, margins, strict=True)
    )
